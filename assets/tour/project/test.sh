#!/usr/bin/env bash
total=$(printf 'tea 250 2\nscone 300 3\n' | bash total.sh)
if [ "$total" != 1400 ]; then
  echo "FAIL: 2 teas and 3 scones cost 1400, but the total is $total"
  exit 1
fi
echo "ok: the total is $total"
