//go:build unix

package localpg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

// newestDownload is the major version that a new cluster gets by download.
const newestDownload = 18

// cacheDir is separate from the data, so that one download serves every data
// folder. For root it is in /var/cache, where the server's account can read it.
func cacheDir() string {
	base := "/var/cache"
	if os.Geteuid() != 0 {
		var err error
		if base, err = os.UserCacheDir(); err != nil {
			return ""
		}
	}
	return filepath.Join(base, "sluice-postgres")
}

// fetch returns the folder of a checksum-pinned build, and downloads it unless
// it is in the cache.
func (s binarySource) fetch(ctx context.Context, a account, major int, log *slog.Logger) (string, error) {
	major = cmp.Or(major, newestDownload)
	releases := map[int]embedded.PostgresVersion{15: embedded.V15, 16: embedded.V16, 17: embedded.V17, 18: embedded.V18}
	release, ok := releases[major]
	if !ok {
		return "", fmt.Errorf("no build of version %d is pinned", major)
	}
	if s.cache == "" {
		return "", errors.New("there is no cache folder, since HOME is not set")
	}
	log.Info("no suitable PostgreSQL is installed: using a downloaded one, which is fetched once", "version", string(release), "cache", s.cache)
	got, err := s.download.Acquire(ctx, embedded.BinaryRequest{Version: release, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		return "", err
	}
	// The lease guards only against pruning, and nothing prunes this cache.
	if got.Release != nil {
		if err := got.Release(); err != nil {
			return "", err
		}
	}
	if a.switchUser {
		if err := makeReadable(s.cache, got.Dir); err != nil {
			return "", err
		}
	}
	found, err := inspect(ctx, a, filepath.Join(got.Dir, "bin"), major)
	if err != nil {
		return "", fmt.Errorf("%s does not run here: %w", got.Dir, err)
	}
	return found.bin, nil
}

// makeReadable lets other accounts read and run, but not change, the build in dir.
// The download leaves it, and the folders up to cache, private to root.
func makeReadable(cache, dir string) error {
	for above := filepath.Dir(dir); len(above) >= len(cache); above = filepath.Dir(above) {
		if err := os.Chmod(above, 0o755); err != nil {
			return err
		}
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if info.Mode()&0o100 != 0 {
			return os.Chmod(path, 0o755)
		}
		return os.Chmod(path, 0o644)
	})
}
