# For `promtool test rules`: a sample every five minutes, from a Thursday's midnight. Each is judged after six hours,
# unless it says otherwise.
good day:
  'up{job="cytotriage", pod="api-1"}': 1x900
  'up{job="cytotriage", pod="methylation-1"}': 1x900
  'up{job="cytotriage", pod="tiler-1"}': 1x900
  cytotriage_database_up: 1x900
  cytotriage_oldest_unfinished_scan_seconds: 600x900
  'cytotriage_scans{state="waiting"}': 40x900
  'cytotriage_scans{state="failed"}': 0x900
  'cytotriage_scans{state="held"}': 0x40 1x40 0x900
  'cytotriage_task_setbacks_total{reason="worker_lost"}': 0+1x900
  'cytotriage_api_seconds_count{code="ok"}': 0+100x900
  'cytotriage_api_seconds_count{code="not_found"}': 0+50x900
  'cytotriage_api_seconds_count{code="unavailable"}': 0+1x900
  'cytotriage_oldest_undelivered_announcement_seconds{channel="hl7"}': 60x900
  'cytotriage_stopped_announcements{channel="hl7"}': 0x900
  cytotriage_disputed_orders: 0x900
  cytotriage_refused_orders: 0x900
  'cytotriage_uploader_heartbeat_age_seconds{scanner="a"}': 70x900
  'cytotriage_uploader_reported_problem{scanner="a"}': 0x70 1 0x900
  'cytotriage_uploader_reported_oldest_pending_seconds{scanner="a"}': 900x900
  'cytotriage_calls_total{scanner="a", call="positive"}': 0+4x900
  'cytotriage_calls_total{scanner="a", call="negative"}': 0+5x900
  'cytotriage_calls_total{scanner="a", call="unsatisfactory"}': 0+1x900
  'cytotriage_scans_recorded_total{source="event"}': 0+9x900
  'cytotriage_scans_recorded_total{source="listing"}': 0+1x900
  'pubsub_googleapis_com:subscription_num_undelivered_messages{subscription_id="uploads"}': 3x900
  'pubsub_googleapis_com:subscription_num_undelivered_messages{subscription_id="dead-letters"}': 0x900

troubles:
  - {name: none, fires: []}
  - {name: no dispatcher, fires: [NoMetrics], series: {cytotriage_database_up: 1x10}}
  - {name: no database, fires: [DatabaseDown], series: {cytotriage_database_up: 1x60 0x20}}
  - {name: a failover, fires: [], series: {cytotriage_database_up: 1x71 0 1x9}}
  - {name: a tiler that is silent, fires: [ServiceDown], series: {'up{job="cytotriage", pod="tiler-1"}': 0x900}}
  - {name: no API, fires: [WebServiceMissing], series: {'up{job="cytotriage", pod="api-1"}': ""}}
  - {name: no methylation, fires: [WebServiceMissing], series: {'up{job="cytotriage", pod="methylation-1"}': ""}}
  - {name: a queue that stands still, fires: [SlideStuck], series: {cytotriage_oldest_unfinished_scan_seconds: 0x60 0+300x20}}
  - {name: a slide that crashes its tiler, fires: [ScanFailed], series: {'cytotriage_scans{state="failed"}': 0x60 1x20}}
  - {name: a conflict that nobody settles, fires: [ScanHeld], series: {'cytotriage_scans{state="held"}': 1x900}}
  - {name: workers that keep dying, fires: [TasksRepeated], series: {'cytotriage_task_setbacks_total{reason="worker_lost"}': 0+5x900}}
  - {name: calls that fail, fires: [ApiErrors], series: {'cytotriage_api_seconds_count{code="unavailable"}': 0+20x900}}
  - name: a laboratory system that is away
    fires: [ReportUndelivered]
    series: {'cytotriage_oldest_undelivered_announcement_seconds{channel="hl7"}': 0x60 0+300x20}
  - {name: a result that is rejected, fires: [ReportStopped], series: {'cytotriage_stopped_announcements{channel="hl7"}': 1x900}}
  - {name: an accession used twice, fires: [OrderDisputed], series: {cytotriage_disputed_orders: 1x900}}
  - {name: an order that is not understood, fires: [OrderRefused], series: {cytotriage_refused_orders: 1x900}}
  - name: a scanner's PC that is off
    fires: [UploaderSilent]
    series:
      'cytotriage_uploader_heartbeat_age_seconds{scanner="b"}': 0+300x900
  - {name: a share that is away, fires: [UploaderProblem], series: {'cytotriage_uploader_reported_problem{scanner="a"}': 1x900}}
  - {name: a slow line, fires: [UploaderBehind], series: {'cytotriage_uploader_reported_oldest_pending_seconds{scanner="a"}': 0+100x900}}
  - {name: a folder that looks empty, fires: [ScannerIdle], series: {'cytotriage_uploader_heartbeat_age_seconds{scanner="b"}': 70x900}}
  - {name: the same on a Saturday, at: 54h, fires: [], series: {'cytotriage_uploader_heartbeat_age_seconds{scanner="b"}': 70x900}}
  - name: a scanner that finds nothing
    fires: [TooManyNegatives]
    series: {'cytotriage_calls_total{scanner="b", call="negative"}': 0+1x900}
  - name: a few negatives in a row
    fires: []
    series: {'cytotriage_calls_total{scanner="b", call="negative"}': 0+1x20 20x900}
  - name: a scanner that is out of focus
    fires: [TooManyUnsatisfactory]
    series: {'cytotriage_calls_total{scanner="a", call="unsatisfactory"}': 0+4x900}
  - {name: a notification that was deleted, fires: [EventsLost], series: {'cytotriage_scans_recorded_total{source="event"}': ""}}
  - name: an event that is given up
    fires: [DeadLetters]
    series: {'pubsub_googleapis_com:subscription_num_undelivered_messages{subscription_id="dead-letters"}': 0x60 1x20}
