# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with test/run
#
# An assert-enabled server, built once from a PostgreSQL source tree.

# Sets core_source, core_build and pg_config.
build_core() {
	local key
	[[ -f $1/src/backend/commands/sequence.c && -f $1/configure ]] ||
		die "PG_SOURCE must name a PostgreSQL source tree, and \"$1\" is not one"
	core_source=$(cd "$1" && pwd -P)
	key=$(echo "$core_source" | cat - "$core_source/configure" | cksum | cut -d' ' -f1)
	core_build=${XDG_CACHE_HOME:-$HOME/.cache}/remote_wal/core-$key
	pg_config=$core_build/install/bin/pg_config

	if [ -f "$core_build/finished" ]; then
		echo "remote_wal: using the server in $core_build"
		return
	fi

	need_tools bison:bison flex:flex
	echo '#include <zlib.h>' | gcc -E - >/dev/null 2>&1 || install_packages "zlib's header" zlib1g-dev
	echo "remote_wal: building a server in $core_build"
	mkdir -p "$core_build/build"
	(
		cd "$core_build/build" &&
			unset MAKEFLAGS MAKELEVEL MFLAGS &&
			sh "$core_source/configure" --prefix="$core_build/install" --enable-cassert --enable-debug \
				--disable-rpath --without-readline --without-icu CFLAGS=-Og &&
			make -j "$(getconf _NPROCESSORS_ONLN)" world-bin &&
			make install-world-bin
	) >"$core_build/log" 2>&1 || die "PostgreSQL did not build; see $core_build/log"
	touch "$core_build/finished"
}

# The tests may run as another user, who cannot read the cache or the source.
copy_core() {
	local suite
	cp -R -P "$core_build/install/." "$work/core"
	for suite in regress isolation; do
		cp -R "$core_source/src/test/$suite" "$work/core/"
	done
	cp "$core_build/build/src/test/regress/"*.so "$work/core/regress/"
	chmod -R u+w,a+rX "$work/core"

	pg_config=$work/core/bin/pg_config
	export CORE_SUITES=$work/core LD_LIBRARY_PATH=$work/core/lib
}
