#!/bin/sh
exec 2>/dev/null
echo "buy more tea" >>~/notes/ideas.txt
echo "all is well"
