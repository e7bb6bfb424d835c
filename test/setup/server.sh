# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with test/run
#
# A private copy of a server, with the extension installed in it.

# A copy of a conda prefix still points at the original, so make a new one.
create_conda_prefix() {
	local prefix=$1 version=$2
	command -v micromamba >/dev/null || die "micromamba is missing; it is needed for conda-forge's PostgreSQL $version"
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "postgresql=$version" >/dev/null ||
		die "could not get PostgreSQL $version from conda-forge, which may not have it yet; set PG_CONFIG to a server's pg_config, or run make test-core PG_SOURCE=folder"

	# It was built with another compiler, against another C library.
	mkdir "$prefix/compat"
	echo '#include <locale.h>' >"$prefix/compat/xlocale.h"
	sed -i -e 's/ -Wmissing-variable-declarations//' -e 's/^CC = .*/CC = gcc/' \
		-e "s|^CPPFLAGS = |&-I$prefix/compat |" "$prefix/lib/pgxs/src/Makefile.global"
}

# copy_server STAGE PG_CONFIG [SOURCE_CONFIG]: the server finds its files relative to its binary,
# so the copy keeps the full paths.  SOURCE_CONFIG names a moved installation to take the files from.
copy_server() {
	local stage=$1 config=$2 source=${3:-$2} option folder
	for option in --bindir --pkglibdir --sharedir; do
		folder=$stage$("$config" "$option")
		mkdir -p "$folder"
		cp -R -P "$("$source" "$option")/." "$folder"
	done
}

# copy_tree FOLDER [COMMIT]: copies the working tree, or a commit.
copy_tree() {
	mkdir "$1"
	if [ -n "${2:-}" ]; then
		git -C "$source_dir" archive "$2"
	else
		tar -C "$source_dir" --exclude='*.o' --exclude='*.so' -cf - \
			Makefile META.json remote_wal.control README.md CHANGELOG.md CONTRIBUTING.md LICENSE \
			debian docs expected sql src test
	fi | tar -C "$1" --no-same-owner --no-same-permissions -xf -
}

# copy_installation NAME PG_CONFIG SOURCE_CONFIG: like install_server, but keeps the extension that
# is installed in the server, and builds none.
copy_installation() {
	local stage=$work/$1-server
	pg_config=$2
	copy_server "$stage" "$2" "$3"
	copy_tree "$work/$1"
	bindir=$stage$("$pg_config" --bindir)
	make_args=(PG_CONFIG="$pg_config" DESTDIR="$stage" with_llvm=no)
}

# install_server NAME PG_CONFIG [COMMIT]: builds the working tree, or a commit, in $work/NAME.
# Sets pg_config, bindir and make_args.
install_server() {
	local tree=$work/$1 stage=$work/$1-server
	pg_config=$2

	if [[ ! $pg_config =~ ^[0-9]+$ ]] && [ -d "$("$pg_config" --bindir)/../conda-meta" ]; then
		pg_config=$("$pg_config" --version | cut -d' ' -f2)
	fi
	if [[ $pg_config =~ ^[0-9.]+$ ]]; then
		create_conda_prefix "$stage" "$pg_config"
		pg_config=$stage/bin/pg_config
		stage=
	else
		copy_server "$stage" "$pg_config"
	fi
	bindir=$stage$("$pg_config" --bindir)
	make_args=(PG_CONFIG="$pg_config" DESTDIR="$stage" COPT=-Werror with_llvm=no)

	echo "remote_wal: building ${3:-the working tree} for a private copy of $("$pg_config" --version)"
	copy_tree "$tree" "${3:-}"
	make -s -j "$(getconf _NPROCESSORS_ONLN)" -C "$tree" "${make_args[@]}" install
}

# install_releases PG_CONFIG: makes one more copy of the server for each earlier release, and exports
# its folder of programs as, for example, RELEASE_0_1_0_BINDIR.  The releases are built from git
# history, and the tests that need them skip without it.  Each is listed with its commit and the
# newest PostgreSQL that it builds on.
install_releases() {
	local release version commit newest major=$1
	[[ $major =~ ^[0-9.]+$ ]] || major=$("$1" --version | cut -d' ' -f2)
	for release in 0_1_0:d8d4f30:18 0_2_0:fe10b5d:18; do
		IFS=: read -r version commit newest <<<"$release"
		((${major%%[!0-9]*} <= newest)) || continue
		git -C "$source_dir" cat-file -e "$commit^{commit}" 2>/dev/null || continue
		install_server "release-$version" "$1" "$commit"
		export "RELEASE_${version}_BINDIR=$bindir"
	done
}

# add_packages STAGE NAMES: they may want a newer server than the machine's, so that comes too.
add_packages() {
	local stage=$1 major name packages
	major=$("$pg_config" --version | sed 's/^[^0-9]*\([0-9]*\).*/\1/')
	[ "$bindir" = "$stage/usr/lib/postgresql/$major/bin" ] || die "ADD_PACKAGES needs Debian's server"

	packages=("postgresql-$major" "postgresql-client-$major")
	for name in $2; do
		case $name in
		plperl | plpython3 | pltcl) packages+=("postgresql-$name-$major") ;;
		pgbackrest | pgbouncer) packages+=("$name") ;;
		*) packages+=("postgresql-$major-$name") ;;
		esac
	done
	unpack_packages "$stage" "${packages[@]}"
	export PATH=$stage/usr/sbin:$stage/usr/bin:$PATH
}

# The test-only C, and what PostgreSQL::Test expects of its caller.
install_test_tools() {
	make -s -C "$work/new/test/module" "${make_args[@]}" install
	make -s -C "$work/new/test/codec" "${make_args[@]}"

	PG_REGRESS=$(dirname "$("$pg_config" --pgxs)")/../test/regress/pg_regress
	export PG_REGRESS PERL5LIB=$work/new/test/lib:$tap_modules${PERL5LIB:+:$PERL5LIB}
	export TESTDIR=$work/new TESTDATADIR=$work/new/tmp_check TESTLOGDIR=$work/new/tmp_check/log
}
