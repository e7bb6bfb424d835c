# Runs the tests of a goal, and counts them.
#
# usage: suite.pl GOAL MAKE_ARGUMENT...

use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use List::Util qw(uniq);
use TAP::Harness;

my ($goal, @make_args) = @ARGV;
my $pattern = $ENV{TESTS} || q{.};
my ($passed, $failed) = (0, 0);
my (@skipped, @failed_files);
my $whole_suite = $goal =~ /^(?:test|test-core|coverage)$/;

STDOUT->autoflush(1);

sub show_file
{
	my ($path, $lines) = @_;
	return if !defined $path || !-s $path;
	print "\n==> $path\n";
	system 'tail', '-n', $lines, $path;
	return;
}

sub run_installcheck
{
	open my $make, q{-|}, 'make', '-s', @make_args, 'enable_tap_tests=no', 'installcheck'
	  or die "could not run make: $!";
	my @results = grep { /^test \S+ +\.\.\. |^(?:not )?ok \d/ } <$make>;
	my $succeeded = close $make;

	print @results;
	my $bad = grep { /FAILED|^not ok/ } @results;
	$passed += @results - $bad;
	return if $succeeded && @results;

	$failed += $bad || 1;
	push @failed_files, 'installcheck';
	show_file($_, 200) for glob '{.,output_iso}/regression.diffs';
	show_file($_, 20) for glob '{.,output_iso}/log/postmaster.log';
	return;
}

sub collect_skips
{
	my ($parser, $job) = @_;
	my $note = sub {
		my ($line) = @_;
		push @skipped, basename($job->[0]) . ': ' . $line->explanation
		  if $line->directive eq 'SKIP';
	};

	$parser->callback($_ => $note) for qw(plan test);
	return;
}

sub run_tap
{
	my @files = @_;
	my $harness = TAP::Harness->new(
		{
			jobs => $ENV{JOBS} // 2,
			timer => 1,
			comments => $goal =~ /^(?:torture|test-ha|test-packages)$/ ? 1 : 0
		});

	$harness->callback(made_parser => \&collect_skips);
	my $results = eval { $harness->runtests(@files) };

	# A server that fails to start stops the whole run.
	if (!$results)
	{
		print $@;
		show_file($_, 15) for (sort { -M $a <=> -M $b } glob "$ENV{TESTLOGDIR}/*.log")[ 0 .. 1 ];

		# The stack trace of a failed assertion is so long that it pushes the assertion out of those lines.
		system 'grep', '-r', '-A6', '--include=*.log', '^TRAP:', $ENV{TESTLOGDIR};
		$failed++;
		return;
	}

	for my $file (@files)
	{
		my ($parser) = $results->parsers($file);
		$passed += $parser->passed - $parser->skipped;
		next if !$parser->has_problems;

		# A script can die with no test failed.
		$failed += $parser->failed || 1;
		push @failed_files, join ', test ', basename($file), $parser->failed;
		show_file("$ENV{TESTLOGDIR}/regress_log_" . basename($file, '.pl'), 30);
	}
	return;
}

my %files = (
	'test' => 'test/t/*.pl',
	'installcheck-tap' => 'test/t/*.pl',
	'coverage' => 'test/t/*.pl',
	'test-core' => 'test/{core,t}/*.pl',
	'torture' => 'test/t/*_torture.pl',
	'test-ha' => 'test/ha/*.pl',
	'test-packages' => 'test/packages/*.pl');
my @selected = grep { /$pattern/ } glob $files{$goal};

local $ENV{REMOTE_WAL_TORTURE} = $goal eq 'torture' ? 1 : 0;
run_installcheck() if $whole_suite && 'installcheck' =~ /$pattern/;
run_tap(@selected) if @selected;

print "skipped in $_\n" for uniq sort @skipped;
print "failed in $_\n" for @failed_files;
print "$passed passed, $failed failed, ${\ scalar @skipped} skipped\n";
exit($failed || !$passed ? 1 : 0);
