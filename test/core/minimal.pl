# PostgreSQL's schedules at level minimal, with sequence_sync = on, and commands and users logged.

use strict;
use warnings FATAL => 'all';

use RemoteWal::Core qw(check_schedules);
use Test::More;

check_schedules(<<'EOF');
remote_wal.level = minimal
remote_wal.sequence_sync = on
remote_wal.log_commands = on
remote_wal.log_users = on
EOF

done_testing();
