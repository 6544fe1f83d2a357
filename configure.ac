AC_PREREQ([2.69])
AC_INIT([pskit], [0.1.0])
AC_CONFIG_SRCDIR([lib/ps.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([build-aux/m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.14 foreign no-define subdir-objects -Wall -Wno-portability tar-ustar])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O3 -g}"
AC_PROG_CC
AC_PROG_AWK
AM_PROG_AR
LT_INIT([dlopen disable-static])
AS_IF([test "$enable_shared" = no],
      [AC_MSG_ERROR([pskit loads its back ends as modules, so it needs shared libraries])])

AS_CASE([$host_os], [linux-gnu*], [], [AC_MSG_ERROR([pskit runs on Linux with glibc])])
AC_COMPILE_IFELSE(
    [AC_LANG_SOURCE([_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(long) == 8, "");])],
    [], [AC_MSG_ERROR([pskit needs a C11 compiler for a 64-bit little-endian processor])])
AM_CONDITIONAL([X86_64], [test "$host_cpu" = x86_64])

m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([install pkg-config, and run autoreconf again])])
PKG_PROG_PKG_CONFIG

# PS_REQUIRE(PREFIX, MODULE, DEBIAN-PACKAGE, FEDORA-PACKAGE)
# All that are missing are named at once.
missing=
AC_DEFUN([PS_REQUIRE], [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing
  $2: install $3 (Debian, Ubuntu) or $4 (Fedora)"])])
PS_REQUIRE([SODIUM], [libsodium >= 1.0.18], [libsodium-dev], [libsodium-devel])
PS_REQUIRE([ZSTD], [libzstd >= 1.4.0], [libzstd-dev], [libzstd-devel])
PS_REQUIRE([XXHASH], [libxxhash >= 0.8.0], [libxxhash-dev], [xxhash-devel])
PS_REQUIRE([JANSSON], [jansson >= 2.13], [libjansson-dev], [jansson-devel])
PS_REQUIRE([ICU], [icu-uc], [libicu-dev], [libicu-devel])
PS_REQUIRE([ARCHIVE], [libarchive >= 3.4.0], [libarchive-dev], [libarchive-devel])
PS_REQUIRE([OPENBLAS], [openblas], [libopenblas-dev], [openblas-devel])
PS_REQUIRE([ZLIB], [zlib], [zlib1g-dev], [zlib-devel])
PS_REQUIRE([SNAPPY], [snappy], [libsnappy-dev], [snappy-devel])
PS_REQUIRE([LZ4], [liblz4], [liblz4-dev], [lz4-devel])
PS_REQUIRE([BROTLI], [libbrotlidec], [libbrotli-dev], [brotli-devel])
PS_REQUIRE([ISAL], [libisal], [libisal-dev], [isa-l-devel])
PS_REQUIRE([UTF8PROC], [libutf8proc], [libutf8proc-dev], [utf8proc-devel])
# Versions from 6 on are IJG's library, which cannot decode a part of an image as libjpeg-turbo can.
PS_REQUIRE([JPEG], [libjpeg >= 2.0.6 libjpeg < 6], [libjpeg-dev], [libjpeg-turbo-devel])
PS_REQUIRE([PNG], [libpng >= 1.6.32], [libpng-dev], [libpng-devel])
PS_REQUIRE([WEBP], [libwebp libwebpdemux], [libwebp-dev], [libwebp-devel])
PS_REQUIRE([EXIF], [libexif], [libexif-dev], [libexif-devel])
PS_REQUIRE([MICROHTTPD], [libmicrohttpd >= 0.9.71], [libmicrohttpd-dev], [libmicrohttpd-devel])
# nanopb has no pkg-config file. Debian ships it as a static library, which goes into libps.
AC_CHECK_LIB([protobuf-nanopb], [pb_decode_varint], [AC_SUBST([NANOPB_LIBS], [-lprotobuf-nanopb])],
             [missing="$missing
  nanopb: install libnanopb-dev (Debian, Ubuntu) or nanopb-devel (Fedora)"])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([these libraries are missing:$missing])])

# Intel's ipsec-mb computes libsodium's AES-256-GCM faster. It is only for x86-64, and has no
# pkg-config file. The function is new in version 1.0.
AC_ARG_WITH([ipsec-mb], [AS_HELP_STRING([--without-ipsec-mb], [encrypt with libsodium alone])],
            [], [with_ipsec_mb=check])
have_ipsec_mb=no
AS_IF([test "$with_ipsec_mb" != no && test "$host_cpu" = x86_64],
      [AC_CHECK_HEADER([intel-ipsec-mb.h], [AC_CHECK_LIB([IPSec_MB], [init_mb_mgr_auto], [have_ipsec_mb=yes])])])
ipsec_mb_advice='install libipsec-mb-dev (Debian, Ubuntu) or intel-ipsec-mb-devel (Fedora)'
AS_CASE([$with_ipsec_mb,$have_ipsec_mb,$host_cpu],
        [yes,no,*], [AC_MSG_ERROR([--with-ipsec-mb needs x86-64 and version 1.0 or later: $ipsec_mb_advice])],
        [check,no,x86_64], [AC_MSG_WARN([encryption is slower without ipsec-mb 1.0 or later: $ipsec_mb_advice])])
AM_CONDITIONAL([HAVE_IPSEC_MB], [test "$have_ipsec_mb" = yes])

m4_include([lib/backend/cuda/find.m4])
PS_FIND_CUDA

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no
  AC_MSG_WARN([make check needs cmocka: install libcmocka-dev (Debian, Ubuntu) or libcmocka-devel (Fedora)])])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
      [AC_SUBST([SANITIZE], ["-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])])

# The tools in a build tree look for models and jobs there.
AC_CONFIG_COMMANDS([link-share], [test -e share || { rm -f share && ln -s "$srcdir/share" share; }])
AC_CONFIG_FILES([Makefile lib/pskit.pc])
AC_OUTPUT
