# PostgreSQL's schedules at level minimal, with sequence_sync = on.

use strict;
use warnings FATAL => 'all';

use RemoteWal::Core qw(check_schedules);
use Test::More;

check_schedules("remote_wal.level = minimal\nremote_wal.sequence_sync = on");

done_testing();
