//go:build unix

package localpg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

const (
	oldestVersion = 15
	// anyVersion asks for the newest server, as a new cluster does.
	anyVersion = 0
)

// A binarySource says where PostgreSQL's programs can be found or downloaded.
type binarySource struct {
	// installed are paths that may be a postgres program.
	installed []string
	// cache is the folder that download unpacks into. It is empty if there is none.
	cache    string
	download embedded.BinaryProvider
}

func systemBinaries(ctx context.Context) binarySource {
	cache := cacheDir()
	return binarySource{installedServers(ctx), cache, embedded.DownloadProvider{CacheDir: cache}}
}

// installedServers lists the servers from PATH and pg_config first, so that they are preferred among equal versions.
func installedServers(ctx context.Context) []string {
	var paths []string
	if path, err := exec.LookPath("postgres"); err == nil {
		paths = append(paths, path)
	}
	if bin, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		paths = append(paths, filepath.Join(strings.TrimSpace(string(bin)), "postgres"))
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*/bin/postgres", // Debian, Ubuntu
		"/usr/pgsql-*/bin/postgres",          // Fedora, RHEL
		"/usr/libexec/postgresql*/postgres",  // Alpine
		"/usr/lib/postgresql*/bin/postgres",  // SUSE
		"/usr/local/pgsql/bin/postgres",      // built from source
		"/opt/homebrew/opt/postgresql*/bin/postgres",
		"/usr/local/opt/postgresql*/bin/postgres",
		"/Applications/Postgres.app/Contents/Versions/*/bin/postgres",
	} {
		matches, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		paths = append(paths, matches...)
	}
	return paths
}

// find returns the folder of the programs for a major version: the newest suitable
// installation, or else a downloaded one.
func (s binarySource) find(ctx context.Context, a account, major int, log *slog.Logger) (string, error) {
	var (
		best    installation
		seen    []string
		skipped strings.Builder
	)
	for _, path := range s.installed {
		path, err := filepath.EvalSymlinks(path)
		if err != nil || slices.Contains(seen, path) {
			continue
		}
		seen = append(seen, path)
		found, err := inspect(ctx, a, filepath.Dir(path), major)
		if err != nil {
			fmt.Fprintf(&skipped, "; %s was passed over: %v", filepath.Dir(path), err)
		} else if cmp.Or(found.major-best.major, found.minor-best.minor) > 0 {
			best = found
		}
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	if best.bin != "" {
		return best.bin, nil
	}
	bin, err := s.fetch(ctx, a, major, log)
	if err != nil {
		wanted := fmt.Sprintf("PostgreSQL %d or later", oldestVersion)
		if major != anyVersion {
			wanted = fmt.Sprintf("PostgreSQL %d, which wrote the data,", major)
		}
		return "", fmt.Errorf("%s is not installed: install it with %s, or give a database with --database-url (the download failed: %w%s)",
			wanted, installCommand(runtime.GOOS, major), err, &skipped)
	}
	return bin, nil
}

type installation struct {
	bin          string
	major, minor int
}

// inspect runs the server in bin as the account to get its version. It returns an error if the server is unsuitable.
func inspect(ctx context.Context, a account, bin string, major int) (installation, error) {
	for _, program := range []string{"initdb", "pg_ctl"} {
		if _, err := os.Stat(filepath.Join(bin, program)); err != nil {
			return installation{}, fmt.Errorf("it has no %s", program)
		}
	}
	banner, err := run(ctx, a.command(filepath.Join(bin, "postgres"), "--version"))
	if errors.Is(err, os.ErrPermission) {
		return installation{}, cmp.Or(a.checkAccess(bin), err)
	}
	if err != nil {
		return installation{}, err
	}
	found := installation{bin: bin}
	_, version, _ := strings.Cut(banner, "(PostgreSQL) ")
	// A pre-release such as 19beta1 has no minor number.
	scanned, _ := fmt.Sscanf(version, "%d.%d", &found.major, &found.minor)
	if scanned == 0 {
		return installation{}, fmt.Errorf("it gives its version as %q", banner)
	}
	isOtherVersion := major != anyVersion && found.major != major
	if found.major < oldestVersion || isOtherVersion {
		return installation{}, fmt.Errorf("it is version %d", found.major)
	}
	return found, nil
}

func installCommand(goos string, major int) string {
	number := strconv.Itoa(cmp.Or(major, newestDownload))
	switch {
	case goos == "darwin":
		return "`brew install postgresql@" + number + "`"
	case major == anyVersion:
		return "`apt install postgresql` or `dnf install postgresql-server`"
	default:
		return "`apt install postgresql-" + number + "` or `dnf install postgresql" + number + "-server`"
	}
}
