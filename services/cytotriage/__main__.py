from cytotriage.cli import main

main(prog_name="cytotriage")
