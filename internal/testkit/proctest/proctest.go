// Package proctest builds the sluice binary, and runs it for tests.
package proctest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// Token is the administrator's token of every process.
const Token = "test-token-0123456789"

// Build makes the binary in dir, with the race detector if the test has it.
func Build(dir string) (binary string, err error) {
	return build(filepath.Join(dir, "sluice"), RaceEnabled())
}

// BuildWithoutRace builds the binary in dir without the race detector, whose own memory would exceed any cap.
func BuildWithoutRace(dir string) (binary string, err error) {
	return build(filepath.Join(dir, "sluice-plain"), false)
}

func build(binary string, race bool) (string, error) {
	command := exec.Command("go", "build", "-o", binary, "-race="+strconv.FormatBool(race), "github.com/sluice-engine/sluice/cmd/sluice")
	if out, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build sluice: %w\n%s", err, out)
	}
	return binary, nil
}

// RaceEnabled reports whether the test has the race detector.
func RaceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Output collects what a process writes.
type Output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// A Process is a run of the binary.
type Process struct {
	Cmd            *exec.Cmd
	Stdout, Stderr Output
	// Exited is closed once Cmd has its exit code.
	Exited chan struct{}
}

// Start runs the binary with dummy AWS credentials, and none of the machine's Sluice settings.
func Start(binary string, env []string, args ...string) (*Process, error) {
	p := &Process{Cmd: exec.Command(binary, args...), Exited: make(chan struct{})}
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SLUICE_") })
	p.Cmd.Env = slices.Concat(inherited, sqstest.Env(), []string{"SLUICE_ADMIN_TOKEN=" + Token, "GORACE=atexit_sleep_ms=0"}, env)
	p.Cmd.Stdout, p.Cmd.Stderr = &p.Stdout, &p.Stderr
	if err := p.Cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.Cmd.Wait() // callers read the exit code
		close(p.Exited)
	}()
	return p, nil
}

// Address returns the URL that the process has printed, or "" before it listens.
func (p *Process) Address() string {
	return regexp.MustCompile(`https?://127\.0\.0\.1:\d+`).FindString(p.Stdout.String())
}

// Kill ends the process at once, and waits for it.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // it may have exited
	<-p.Exited
}

// HasRaceOrLeakedToken reports whether the process has reported a data race or printed its token.
func (p *Process) HasRaceOrLeakedToken() bool {
	all := p.Stderr.String() + p.Stdout.String()
	return strings.Contains(all, "DATA RACE") || strings.Contains(all, Token)
}
