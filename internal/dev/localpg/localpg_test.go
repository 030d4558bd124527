package localpg

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestDefaultDir(t *testing.T) {
	for _, c := range []struct {
		goos string
		uid  int
		env  map[string]string
		want string
	}{
		{"linux", 0, map[string]string{"HOME": "/root", "XDG_DATA_HOME": "/x"}, "/var/lib/sluice"},
		{"linux", 1000, map[string]string{"HOME": "/home/a"}, "/home/a/.local/share/sluice"},
		{"linux", 1000, map[string]string{"HOME": "/home/a", "XDG_DATA_HOME": "/x"}, "/x/sluice"},
		{"linux", 1000, map[string]string{"HOME": "/home/a", "XDG_DATA_HOME": "relative"}, "/home/a/.local/share/sluice"},
		{"darwin", 501, map[string]string{"HOME": "/Users/a"}, "/Users/a/Library/Application Support/sluice"},
		{"windows", -1, map[string]string{"LOCALAPPDATA": "C:/Local"}, "C:/Local/sluice"},
	} {
		got, err := defaultDir(c.goos, c.uid, func(name string) string { return c.env[name] })
		if err != nil || filepath.ToSlash(got) != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	if _, err := defaultDir("linux", 1000, func(string) string { return "" }); err == nil || !strings.Contains(err.Error(), "--data") {
		t.Errorf("with no home: %v", err)
	}
}
