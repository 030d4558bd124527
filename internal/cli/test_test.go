package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
)

// wantRun runs a command line, and checks its exit code and a part of what it prints.
func wantRun(t *testing.T, code int, part string, args ...string) {
	t.Helper()
	var out strings.Builder
	if got := Run(args, builtin.Kinds(), &out, &out); got != code || !strings.Contains(out.String(), part) {
		t.Errorf("%q exited with %d, want %d and %q:\n%s", args, got, code, part, &out)
	}
}

func TestTheExamplesPassTheirTests(t *testing.T) {
	t.Parallel()
	wantRun(t, 0, " passed, 0 failed", "test", "../../channels", "../../deploy/compose/channels")

	manual, err := os.ReadFile("../../docs/guides/testing.md")
	if err != nil {
		t.Fatal(err)
	}
	_, sample, _ := strings.Cut(string(manual), "```yaml\n")
	sample, _, _ = strings.Cut(sample, "```")
	channel, _ := filepath.Abs("../../channels/orders.yaml")
	file := filepath.Join(t.TempDir(), "manual.test.yaml")
	if err := os.WriteFile(file, []byte(sample+"channel: "+channel), 0o600); err != nil {
		t.Fatal(err)
	}
	wantRun(t, 0, "1 passed", "test", file)
}

func TestTheFirstCommandsNeedNoArguments(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("SLUICE_TOKEN", "")
	t.Setenv("SLUICE_ADMIN_TOKEN", "")
	wantRun(t, 1, "no channel found", "validate")
	wantRun(t, 0, "To send another, edit the file", "init", "--template", "hl7")
	wantRun(t, 0, "the channel admissions is valid", "validate")
	wantRun(t, 0, "2 passed", "test")
	wantRun(t, 1, "sluice user token USER NAME", "status")
}

func TestInitAndTest(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my channels")
	channel := filepath.Join(dir, "orders.yaml")
	junit := filepath.Join(t.TempDir(), "results.xml")
	wantRun(t, 1, "no tests found", "test", t.TempDir())
	wantRun(t, 1, "--name: ", "init", dir, "--name", "../up")
	wantRun(t, 1, "--name: ", "init", dir, "--name", "")
	wantRun(t, 1, "cannot be read", "test", dir)
	wantRun(t, 0, "sluice test '"+dir+"'", "init", dir)
	wantRun(t, 0, "kept ", "init", dir, "--name", "null")
	wantRun(t, 0, "the channel null is valid", "validate", dir)
	wantRun(t, 0, "4 passed, 0 failed", "test", dir, channel)
	wantRun(t, 0, "1 passed, 0 failed", "test", channel, "--run", "unpaid")
	wantRun(t, 1, `--run "nothing" matches`, "test", dir, "--run", "nothing")
	wantRun(t, 1, "the limit is 2B", "test", dir, "--max-body", "2B", "--max-hops", "1")
	wantRun(t, 1, "--max-body can be at most 256MB", "test", dir, "--max-body", "257MB")
	wantRun(t, 2, "--run", "test", dir, "--run", "(")

	text, _ := os.ReadFile(channel)
	first, _, _ := strings.Cut(string(text), "\n")
	if _, err := os.Stat(filepath.Join(dir, strings.TrimPrefix(first, "# yaml-language-server: $schema="))); err != nil {
		t.Error(err)
	}
	if err := os.WriteFile(channel, []byte(strings.Replace(string(text), `"paid"`, `"settled"`, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	wantRun(t, 1, "nothing was written", "init", dir)
	wantRun(t, 1, "3 passed, 1 failed", "test", dir, "--junit", junit)
	if results, _ := os.ReadFile(junit); !strings.Contains(string(results), `<testsuites tests="4" failures="1" errors="0">`) {
		t.Errorf("the JUnit file has %s", results)
	}
}
