package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/proctest"
)

// These tests drive the built binary, which TestMain names in this variable.
const binaryVariable = "TEST_SLUICE_BINARY"

const token = proctest.Token

// nginxVariable names nginx's program. If it is set, every server has a base path, and browsers reach it through nginx.
const nginxVariable = "SLUICE_TEST_NGINX"

// basePath returns the base path of every server, which may be none.
func basePath() string {
	if os.Getenv(nginxVariable) == "" {
		return ""
	}
	return "/sluice"
}

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

// buildAndRun builds the binary and runs the tests. With -short it builds nothing.
func buildAndRun(m *testing.M) int {
	flag.Parse()
	if testing.Short() {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "sluice-bin")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(dir)
	build := proctest.Build
	if basePath() != "" {
		// The pass without nginx has looked for data races, and this one is much quicker without the detector.
		build = proctest.BuildWithoutRace
	}
	binary, err := build(dir)
	err = errors.Join(err, os.Setenv(binaryVariable, binary))
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return pgtest.Main(m)
}

// skipIfShort must be the first call of every test that uses the binary or a database.
func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow: builds and runs the binary")
	}
}

// A process is a run of the binary.
type process struct {
	t              testing.TB
	cmd            *exec.Cmd
	run            *proctest.Process
	stdout, stderr *proctest.Output
	exited         chan struct{}
	// url is where it listens, once awaitURL has returned.
	url string
}

// start runs the binary with dummy AWS credentials, and none of the machine's Sluice settings.
func start(t testing.TB, env []string, args ...string) *process {
	t.Helper()
	return startBinary(t, os.Getenv(binaryVariable), env, args...)
}

func startBinary(t testing.TB, binary string, env []string, args ...string) *process {
	t.Helper()
	if basePath() != "" {
		env = append([]string{"SLUICE_BASE_PATH=" + basePath(), "SLUICE_TRUSTED_PROXIES=127.0.0.1"}, env...)
	}
	run, err := proctest.Start(binary, env, args...)
	if err != nil {
		t.Fatal(err)
	}
	p := &process{t: t, run: run, cmd: run.Cmd, stdout: &run.Stdout, stderr: &run.Stderr, exited: run.Exited}
	t.Cleanup(func() {
		p.kill()
		if t.Failed() || run.HasRaceOrLeakedToken() {
			t.Errorf("sluice %s wrote:\n%s%s", args[0], p.stdout, p.stderr)
		}
	})
	return p
}

// serve starts a server for one channel file, and waits until it listens.
func serve(t testing.TB, channel string, args ...string) *process {
	t.Helper()
	args = append([]string{"serve", "--listen", "127.0.0.1:0", "--channels", writeChannel(t, channel)}, args...)
	return start(t, nil, args...).awaitURL()
}

// dataFolder returns a folder for --data. The private PostgreSQL of a killed server goes on writing there for a moment.
func dataFolder(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	t.Cleanup(func() { enginetest.Eventually(t, func() error { return os.RemoveAll(dir) }) })
	return dir
}

func writeChannel(t testing.TB, text string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "orders.yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func (p *process) awaitURL() *process {
	p.t.Helper()
	enginetest.Eventually(p.t, func() error {
		select {
		case <-p.exited:
			p.t.Fatal("sluice exited before it listened")
		default:
		}
		address := p.run.Address()
		if address == "" {
			return errors.New("sluice printed no address")
		}
		p.url = address + basePath()
		return nil
	})
	return p
}

func (p *process) awaitLog(text string) {
	p.t.Helper()
	enginetest.Eventually(p.t, func() error {
		if !strings.Contains(p.stderr.String(), text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	})
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) kill() { p.run.Kill() }

func (p *process) wantExit(code int) {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(time.Minute):
		p.t.Fatal("sluice did not exit")
	}
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("the exit code is %d, want %d", got, code)
	}
}

func (p *process) request(method, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	return http.DefaultClient.Do(request)
}

// call makes an API request, and returns the status. It decodes a JSON answer into result, unless that is nil.
func (p *process) call(method, path, body string, result any) int {
	p.t.Helper()
	response, err := p.request(method, path, body)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && result != nil {
		err = json.Unmarshal(answer, result)
	}
	if err != nil {
		p.t.Fatalf("%s %s: %v: %s", method, path, err, answer)
	}
	return response.StatusCode
}

const store = "/api/v1/channels/orders/queues/store"

type counts struct{ Queued, Delayed, Processed, Filtered, Errored, Shelved int }

type queueStatus struct {
	Counts        counts
	Paused        bool
	WaitingReason string `json:"waiting_reason"`
}

func (p *process) status() (s queueStatus) {
	p.t.Helper()
	p.call(http.MethodGet, store, "", &s)
	return s
}

func (p *process) await(want counts) {
	p.t.Helper()
	enginetest.Eventually(p.t, func() error {
		if got := p.status(); got.Counts != want {
			return fmt.Errorf("the queue is %+v, want the counts %+v", got, want)
		}
		return nil
	})
}
