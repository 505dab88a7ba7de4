#!/bin/sh
# A C compiler that optimises little, for tests that compile much and run briefly.
exec cc "$@" -Og
