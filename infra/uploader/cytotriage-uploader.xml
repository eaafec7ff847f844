<!-- For WinSW 2. docs/uploader.md says how to install this. -->
<service>
  <id>cytotriage-uploader</id>
  <name>cytotriage uploader</name>
  <description>Sends finished slides to the laboratory's server or bucket.</description>
  <executable>%BASE%\venv\Scripts\python.exe</executable>
  <arguments>-m cytotriage upload "D:\Scans"</arguments>
  <!-- For a server, give CYTOTRIAGE_SERVER and CYTOTRIAGE_TOKEN instead. -->
  <env name="CYTOTRIAGE_BUCKET" value="lab-slides"/>
  <env name="CYTOTRIAGE_SCANNER" value="s360"/>
  <env name="CYTOTRIAGE_JOURNAL" value="%BASE%\uploads.sqlite"/>
  <env name="GOOGLE_APPLICATION_CREDENTIALS" value="%BASE%\key.json"/>
  <serviceaccount>
    <domain>NT AUTHORITY</domain>
    <user>NetworkService</user>
  </serviceaccount>
  <priority>belownormal</priority>
  <startmode>Automatic</startmode>
  <delayedAutoStart>true</delayedAutoStart>
  <stoptimeout>20 sec</stoptimeout>
  <onfailure action="restart" delay="10 sec"/>
  <log mode="roll-by-size"/>
</service>
