//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/proctest"
)

var errDown = errors.New("the node is down")

// A node is one server, over all of its restarts.
type node struct {
	rig             *rig
	id              int8
	proxy           *enginetest.Proxy
	deliveryTrigger deliveryTrigger
	avoidUntil      atomic.Int64
	// mllpIn is where the node listens for MLLP, and mllpOut is where it sends.
	mllpIn, mllpOut string
	// faultLock is locked while a fault is injected into the node.
	faultLock sync.Mutex

	mu sync.Mutex
	// url is empty unless the last process is listening.
	url       string
	processes []*process
}

// A process is one run of the binary for a node.
type process struct {
	*proctest.Process
	memory *proctest.Cap
	// ended is closed once endedAt is set.
	ended   chan struct{}
	endedAt time.Duration
}

// spawn starts a process under the memory cap.
func (n *node) spawn(args []string) (*process, error) {
	env := []string{fmt.Sprint("FAULTS_NODE=", n.id), "FAULTS_MLLP_IN=" + n.mllpIn, "FAULTS_MLLP_OUT=" + n.mllpOut}
	p, err := proctest.Start(n.rig.binary, env, args...)
	if err != nil {
		return nil, err
	}
	memory, err := p.Cap()
	if err != nil {
		p.Kill()
		return nil, err
	}
	proc := &process{Process: p, memory: memory, ended: make(chan struct{})}
	go func() {
		<-p.Exited
		proc.endedAt = n.rig.now()
		close(proc.ended)
	}()
	return proc, nil
}

// start runs the server, and runs it again if it exits because its database is down.
func (n *node) start(ctx context.Context) error {
	args := []string{
		"serve", "--listen", "127.0.0.1:0", "--channels", n.rig.channels,
		"--database-url", n.proxy.URL, "--node", fmt.Sprint("node-", n.id),
	}
	// A script that never ends takes this much of a processor.
	args = append(args, "--max-jq-time", "2s")
	if n.rig.soak {
		args = append(args, "--retention", "10s", "--remember-ids", "1m", "--maintenance", "@every 5s")
	}
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	for {
		p, err := n.spawn(args)
		if err != nil {
			return err
		}
		waitUntil(ctx, func() bool { return p.Address() != "" || p.exited() })
		n.mu.Lock()
		n.url = p.Address()
		n.processes = append(n.processes, p)
		listening := n.url != ""
		n.mu.Unlock()
		if listening {
			return nil
		}
		if !backoff.Sleep(ctx, 500*time.Millisecond) {
			return fmt.Errorf("node %d did not start: %s", n.id, &p.Stderr)
		}
	}
}

func (proc *process) exited() bool {
	select {
	case <-proc.ended:
		return true
	default:
		return false
	}
}

func (n *node) kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.processes) == 0 {
		return
	}
	proc := n.processes[len(n.processes)-1]
	n.url = ""
	proc.Kill()
	<-proc.ended
}

// exits lists the node's processes that have ended.
func (n *node) exits() (all []Exit) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, proc := range n.processes {
		if !proc.exited() {
			continue
		}
		e := Exit{At: proc.endedAt, Node: n.id, Starting: proc.Address() == "", Cause: proc.Cmd.ProcessState.String()}
		if proc.memory.Exceeded() {
			// An outage of the database does not excuse this, even at a start.
			e.Starting = false
			e.Cause = fmt.Sprintf("it passed its memory cap, with %d MB", proc.memory.Peak()>>20)
		}
		all = append(all, e)
	}
	return all
}

// peakMemory is the most that any of the node's processes took with its workers, in bytes.
func (n *node) peakMemory() (peak int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, proc := range n.processes {
		peak = max(peak, proc.memory.Peak())
	}
	return peak
}

// signal does nothing to a server that is down or starting.
func (n *node) signal(s syscall.Signal) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.url == "" {
		return nil
	}
	err := n.processes[len(n.processes)-1].Cmd.Process.Signal(s)
	if errors.Is(err, os.ErrProcessDone) {
		return nil // the checker reports the exit
	}
	return err
}

// A statusError is an answer that is not a success.
type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

// statusOf returns 0 for an error that is not an answer.
func statusOf(err error) int {
	var answer *statusError
	if errors.As(err, &answer) {
		return answer.status
	}
	return 0
}

// call makes a request as the administrator, with headers as alternating names and values.
func (n *node) call(ctx context.Context, method, path string, body []byte, headers ...string) ([]byte, error) {
	n.mu.Lock()
	url := n.url
	n.mu.Unlock()
	if url == "" {
		return nil, errDown
	}
	request, err := http.NewRequestWithContext(ctx, method, url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// Without this the transport could resend a request, and the test would not count that.
	request.GetBody = nil
	request.Header.Set("Authorization", "Bearer "+proctest.Token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := n.rig.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= 300 {
		err = &statusError{response.StatusCode, fmt.Sprintf("%s %s: %s: %s", method, path, response.Status, answer)}
	}
	return answer, err
}

// finish kills the server, and shows the end of its log if the run has failed.
func (n *node) finish() {
	n.kill()
	t := n.rig.t
	var log strings.Builder
	for i, p := range n.processes {
		fmt.Fprintf(&log, "-- process %d\n%s", i+1, &p.Stderr)
		if p.HasRaceOrLeakedToken() || strings.Contains(p.Stderr.String(), "\ngoroutine ") {
			t.Errorf("node %d had a panic, or showed its token:\n%s", n.id, &p.Stderr)
		}
	}
	if n.rig.logs != "" {
		if err := os.WriteFile(filepath.Join(n.rig.logs, fmt.Sprintf("node-%d.log", n.id)), []byte(log.String()), 0o600); err != nil {
			t.Error(err)
		}
	} else if t.Failed() {
		t.Logf("the log of node %d ends:\n%s", n.id, log.String()[max(0, log.Len()-8000):])
	}
}
