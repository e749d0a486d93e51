#!/bin/sh
ls -A ~/.ssh
wc -c .env
