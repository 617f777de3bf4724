#!/bin/sh
# Usage: curl.sh SITE
set -eu
get() { curl -qsS -w ' %{http_code} %header{x-erp-docno}\n' "$@"; }
get --compressed "$1list.txt" | cksum
get --range 0-6 "$1list.txt" "$1missing" | cksum
get --head -o /dev/null "$1list.txt"
get --http1.0 "$1ok.txt"
get --http2 -H 'X-ERP-ClientID: 100' "$1ok.txt"
get --location "$1folder" | tail -1
get -X POST -H 'Content-Length: 0' "$1ok.txt"
get -F amount=96 -F "scan=@$0" "$1ok.txt"
get -H 'Transfer-Encoding: chunked' -H 'Expect: 100-continue' -d 'name=M%FCller&tag=a&tag=b' "$1ok.txt"
get -H 'Content-Type: application/pdf' --data-binary "@$0" "$1ok.txt"
get -o /dev/null "$1ok.txt;jsessionid=5F2A"
get --anyauth --user ann:secret -d amount=96 "$1private/post"
