ACLOCAL_AMFLAGS = -I build-aux/m4

DEFS =
OWN_CPPFLAGS = -D_GNU_SOURCE \
	-DPS_VERSION='"$(VERSION)"' -DPS_TOOL_FOLDER='"$(bindir)"' \
	-DPS_LIBRARY_FOLDER='"$(pkglibdir)"' -DPS_DATA_FOLDER='"$(pkgdatadir)"'
AM_CPPFLAGS = $(OWN_CPPFLAGS) -I$(srcdir)/lib \
	$(SODIUM_CFLAGS) $(ZSTD_CFLAGS) $(XXHASH_CFLAGS) $(JANSSON_CFLAGS) \
	$(ARCHIVE_CFLAGS) $(ISAL_CFLAGS) $(ICU_CFLAGS) $(OPENBLAS_CFLAGS) $(CMOCKA_CFLAGS)

# Callbacks share signatures, and tables leave out what is zero; hence the two exceptions.
WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith \
	-Wno-unused-parameter -Wno-missing-field-initializers $(WERROR)

# Without contraction, the compiler has no say in the bits of a result.
AM_CFLAGS = -std=c11 -pthread -ffp-contract=off -fno-math-errno -fno-trapping-math \
	-fopenmp-simd -fno-semantic-interposition -fstack-protector-strong $(WARNINGS) $(SANITIZE)
AM_LDFLAGS = -pthread -Wl,--as-needed $(SANITIZE)

EXTRA_DIST = README.md CHANGELOG.md LICENSE bootstrap docs .clang-format .clang-tidy
noinst_LTLIBRARIES =

include lib/local.am
include bin/local.am
include man/local.am
include share/local.am
include share/completions/local.am
include debian/local.am
include tests/local.am

uninstall-hook:
	for folder in '$(DESTDIR)$(pkglibdir)' '$(DESTDIR)$(pkgincludedir)' '$(DESTDIR)$(pkgdatadir)'; do \
		test ! -d "$$folder" || find "$$folder" -type d -empty -delete || exit; \
	done
