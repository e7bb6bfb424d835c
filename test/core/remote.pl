# PostgreSQL's schedules at level remote, with sequence_sync = immediate.

use strict;
use warnings FATAL => 'all';

use RemoteWal::Core qw(check_schedules);
use Test::More;

check_schedules("remote_wal.level = remote\nremote_wal.sequence_sync = immediate");

done_testing();
