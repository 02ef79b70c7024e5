#!/usr/bin/env bash
# The daily job: daily.sh REGISTRY SPEC DAYS. DAYS is the folder that each day's file is put in.
# In a crontab:  30 4 * * *  /srv/ranker/daily.sh /srv/ranker/registry /srv/ranker/spec.toml /srv/ranker/days
# It prints only when something needs a person, so cron's mail is the alert.
set -uo pipefail

report=$(widedeep refresh "$1" "$3" --spec "$2" 2>&1)
status=$?
case $status in
  0) ;;
  3) echo "The gate refused today's model, and yesterday's is still live. Mend or remove the day's file." ;;
  *) echo "The refresh failed, and yesterday's model is still live." ;;
esac
[ $status -eq 0 ] || echo "$report"
exit $status
