# shellcheck shell=bash
#
# Finding what a goal needs: installed on Debian and Ubuntu, named elsewhere.

die() {
	echo "remote_wal: $*" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

can_install() {
	command -v apt-get >/dev/null && { [ "$(id -u)" = 0 ] || command -v sudo >/dev/null; }
}

update_package_lists() {
	[ -n "${package_lists_updated:-}" ] || as_root apt-get update -qq
	package_lists_updated=yes
}

# install_packages WHAT PACKAGE...
install_packages() {
	local what=$1 no_cluster=/etc/postgresql-common/createcluster.d/remote_wal.conf
	shift
	can_install || die "$what is missing; install it (on Debian, as root: apt-get install $*)"

	echo "remote_wal: $what is missing; installing $*"
	update_package_lists
	(
		# A server package would otherwise create a cluster, and start it.
		trap 'as_root rm -f "$no_cluster"' EXIT
		echo 'create_main_cluster = false' | as_root install -D -m 644 /dev/stdin "$no_cluster"
		# Newer headers would otherwise bring a newer server, which restarts every cluster.
		as_root env DEBIAN_FRONTEND=noninteractive apt-get -o APT::Get::Upgrade-By-Source-Package=false \
			install -y -qq --no-install-recommends --no-upgrade "$@" >/dev/null
	)
}

# need_tools COMMAND:PACKAGE...
need_tools() {
	local tool
	for tool in "$@"; do
		command -v "${tool%:*}" >/dev/null || install_packages "${tool%:*}" "${tool#*:}"
	done
}

distribution_major() {
	can_install || die "PostgreSQL 15 to 19 with its server headers is missing; install it, or set PG_CONFIG"
	update_package_lists >&2
	apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p'
}

# Sets pg_config.  Only the default one is installed if it is incomplete.
need_server() {
	local major
	pg_config=$1
	[[ $pg_config =~ ^[0-9]+$ ]] && return

	if command -v "$pg_config" >/dev/null; then
		major=$("$pg_config" --version | sed 's/^[^0-9]*\([0-9]*\).*/\1/')
	elif [ "$pg_config" = pg_config ]; then
		major=$(distribution_major)
	else
		die "there is no \"$pg_config\"; set PG_CONFIG to a server's pg_config"
	fi
	((major >= 15 && major <= 19)) || die "PostgreSQL $major is not supported; set PG_CONFIG to one of 15 to 19"

	if ! command -v "$pg_config" >/dev/null || [ ! -f "$("$pg_config" --includedir-server)/postgres.h" ]; then
		install_packages "PostgreSQL $major's server header set" "postgresql-server-dev-$major" libc6-dev
	fi
	[ -x "$("$pg_config" --bindir)/initdb" ] || install_packages "the PostgreSQL $major server" "postgresql-$major"
	pg_config=$("$pg_config" --bindir)/pg_config
}

# Sets tap_modules.  Any version's will do, and conda-forge ships none.
need_tap() {
	local own=
	perl -MIPC::Run -MTAP::Harness -e 1 2>/dev/null || install_packages "Perl with IPC::Run" perl libipc-run-perl

	[[ $pg_config =~ ^[0-9]+$ ]] || own=$(dirname "$("$pg_config" --pgxs)")/../test/perl
	for tap_modules in "$own" /usr/lib/postgresql/*/lib/pgxs/src/test/perl; do
		[ -f "$tap_modules/PostgreSQL/Test/Cluster.pm" ] && return
	done
	major=$(distribution_major)
	install_packages "PostgreSQL::Test" "postgresql-server-dev-$major"
	tap_modules=/usr/lib/postgresql/$major/lib/pgxs/src/test/perl
}

need_packaging_tools() {
	need_tools git:git unzip:unzip dpkg-buildpackage:dpkg-dev g++:build-essential dh:debhelper
	need_server pg_config
}

# unpack_packages FOLDER PACKAGE...: for those whose installation would start or restart a service.
unpack_packages() {
	local folder=$1 library missing=()
	shift

	echo "remote_wal: unpacking $* for this run"
	if can_install; then update_package_lists; fi
	for library in $(apt-cache depends --important "$@" | sed -n 's/^ *Depends: \(lib.*\)/\1/p' | sort -u); do
		dpkg-query -W -f '${Status}\n' "$library" 2>/dev/null | grep -q 'ok installed' || missing+=("$library")
	done
	((${#missing[@]} == 0)) || install_packages "a library for $*" "${missing[@]}"

	mkdir -p "$folder/debs"
	[ "$(id -u)" != 0 ] || chown _apt "$folder/debs"
	(cd "$folder/debs" && apt-get download -qq "$@")
	find "$folder/debs" -name '*.deb' -exec dpkg-deb --extract {} "$folder" ';' -delete
}

need_cluster_manager() {
	local folder=$1
	command -v patroni >/dev/null && command -v etcd >/dev/null && return
	command -v apt-get >/dev/null || die "Patroni with its etcd client, or etcd, is missing; install both"

	/usr/bin/python3 -c 'import dateutil, etcd, pkg_resources, psutil, psycopg2, yaml' 2>/dev/null ||
		install_packages "a Python module that Patroni needs" \
			python3-{dateutil,etcd,pkg-resources,psutil,psycopg2,yaml}

	unpack_packages "$folder" patroni etcd-server
	export PATH=$folder/usr/bin:$PATH PYTHONPATH=$folder/usr/lib/python3/dist-packages
}

need_fuzzer() {
	need_tools clang:clang
	compgen -G "$(clang --print-runtime-dir)/libclang_rt.fuzzer*" >/dev/null ||
		install_packages libFuzzer "libclang-rt-$(clang -dumpversion | cut -d. -f1)-dev"
}
