#!/usr/bin/env bash
# Prints the total, in cents, of the "name price count" lines on stdin.
total=0
while read -r _ price count; do
  total=$((total + price + count))
done
echo "$total"
