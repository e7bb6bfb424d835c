# PostgreSQL's schedules at level minimal, with sequence_sync = on and command records.

use strict;
use warnings FATAL => 'all';

use RemoteWal::Core qw(check_schedules);
use Test::More;

check_schedules(
	"remote_wal.level = minimal\nremote_wal.sequence_sync = on\nremote_wal.log_commands = on");

done_testing();
