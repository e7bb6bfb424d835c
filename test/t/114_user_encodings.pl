# A user message is JSON in ASCII, with strings of bounded length, in a database of any encoding.
# No text makes the write fail.

use strict;
use warnings FATAL => 'all';

use JSON::PP;
use RemoteWal qw(new_primary sql major_version);
use Test::More;

my $node = new_primary(
	'primary',
	init => [ extra => [ '--encoding=UTF8', '--locale=C' ] ],
	conf => "wal_level = logical\nremote_wal.log_commands = on\nremote_wal.log_users = on");

# Roles are shared, so in most databases this name is in a foreign encoding.
sql($node,
	qq{SET client_encoding = UTF8; CREATE ROLE "a\xe3\x81\x82" SUPERUSER; ALTER ROLE "a\xe3\x81\x82" CONNECTION LIMIT 7}
);

# For each encoding: what that name becomes, and cases of a context's bytes and what they become
my %encodings = (
	UTF8 => [
		"a\x{3042}",
		[ 'quotes and control characters', qq{"\\\n\t\x01\x7f}, qq{"\\\n\t\x01\x7f} ],
		[
			'characters of each length', "\xc3\xa9\xe2\x82\xac\xf0\x9f\x90\x98",
			"\xe9\x{20ac}\x{1f418}"
		],
		[ '255 bytes', 'x' x 255, 'x' x 255 ],
		[ 'one more', 'x' x 256, 'x' x 255 ],
		[ 'a megabyte', 'x' x 1_000_000, 'x' x 255 ],
		[ 'a character that ends at the bound', 'x' x 253 . "\xc3\xa9y", 'x' x 253 . "\xe9" ],
		[ 'one that crosses it', 'x' x 254 . "\xc3\xa9", 'x' x 254 ],
		[ 'many long characters', "\xf0\x9f\x90\x98" x 999, "\x{1f418}" x 63 ]
	],
	SQL_ASCII => [
		"a\x{3042}",
		[ 'bytes that are UTF-8', "caf\xc3\xa9", "caf\xe9" ],
		[ 'bytes that are not', "caf\xe9 \xff\xed\xa0\x80!", 'caf? ????!' ],
		[ 'half a character at the end', "a\xe2\x82", 'a??' ],
		[ 'many bad bytes', "\xff" x 2000, q{?} x 255 ]
	],
	LATIN1 => [
		"a\xe3\x81\x82",
		[ 'a letter', "caf\xe9", "caf\xe9" ],
		[ 'text that grows past the bound', "\xe9" x 200, "\xe9" x 127 ]
	],
	WIN1252 =>
	  [ "a\xe3?\x{201a}", [ 'a byte with no equivalent', "\x80\x81\x80", "\x{20ac}?\x{20ac}" ] ],
	EUC_JP => [
		'a???',
		[ 'kana', "\xa4\xa2\x8e\xb1", "\x{3042}\x{ff71}" ],
		[ 'characters with no equivalent', "a\xf5\xa1\xa4\xa2\x8f\xa1\xa1z", "a?\x{3042}?z" ],
		[ 'text that grows past the bound', 'x' . "\xa4\xa2" x 600, 'x' . "\x{3042}" x 84 ]
	],
	EUC_JIS_2004 => [ 'a???', [ 'a character that becomes two', "\xa4\xf7", "\x{304b}\x{309a}" ] ],
	MULE_INTERNAL => [ 'a??', [ 'text that has no conversion', "a\x81\xe9\x92\xa4\xa2z", 'a??z' ] ]
);

if (major_version($node) >= 19)
{
	delete $encodings{MULE_INTERNAL};
	Test::More->builder->skip('PostgreSQL 19 has no MULE_INTERNAL');
}

for my $encoding (sort keys %encodings)
{
	my ($role, @cases) = @{ $encodings{$encoding} };
	my $database = lc $encoding;
	my $writes = join q{}, map {
		sprintf q{SELECT FROM set_config('remote_wal.context', convert_from('\x%s', '%s'), false);
			INSERT INTO t VALUES (1);}, unpack('H*', $_->[1]), $encoding
	} @cases;

	sql($node, "CREATE DATABASE $database ENCODING '$encoding' TEMPLATE template0");
	local $ENV{PGCLIENTENCODING} = $encoding;
	my @messages = map { pack 'H*', $_ } split /\n/, sql(
		$node, "
		CREATE EXTENSION remote_wal;
		CREATE TABLE t (id int);
		SELECT FROM pg_create_logical_replication_slot('s', 'test_decoding', true);
		SELECT FROM pg_roles, set_config('role', rolname, false) WHERE rolconnlimit = 7;
		$writes
		SELECT encode(data, 'hex') FROM pg_logical_slot_get_binary_changes('s', NULL, NULL)", $database);
	my @texts = map { /prefix: remote_wal\.user, sz: \d+ content:(.*)/s } @messages;
	my @users = map { JSON::PP->new->decode($_) } @texts;

	like(join(q{}, @texts), qr/\A[ -~]+\z/, "$encoding: the messages are printable ASCII");
	is($users[0]{role}, $role, "$encoding: the name of a role that another database made");
	is($users[$_]{context}, $cases[$_][2], "$encoding: $cases[$_][0]") for 0 .. $#cases;
}

# PostgreSQL 15 replaces each such byte by a question mark, and later versions by four characters.
my ($name, @stream) = split /\n/, sql(
	$node, "
	SELECT FROM pg_create_logical_replication_slot('names', 'test_decoding');
	SELECT set_config('application_name', repeat(chr(233), 31), false);
	INSERT INTO t VALUES (1), (2), (3);
	SELECT data FROM pg_logical_slot_get_changes('names', NULL, NULL) WHERE data ~ '^message'", 'utf8'
);
is(decode_json($stream[0] =~ s/.*?content://r)->{application},
	$name, "an application's name is as the server shows it");
is(scalar @stream, 2, 'it is not taken for a new one at each row');

done_testing();
