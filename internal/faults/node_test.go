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
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/proctest"
)

var errDown = errors.New("the node is down")

// A node is one server, over all of its restarts.
type node struct {
	rig          *rig
	id           int8
	proxy        *enginetest.Proxy
	ambush       ambush
	shunnedUntil atomic.Int64
	// victim is held by the fault that is harming the node.
	victim sync.Mutex

	mu sync.Mutex
	// url is empty unless the last of the lives is listening.
	url   string
	lives []*life
}

// A life is one process of a node.
type life struct {
	*proctest.Process
	memory *proctest.Cap
	// ended is closed once endedAt is set.
	ended   chan struct{}
	endedAt time.Duration
}

// spawn starts a process under the memory cap.
func (n *node) spawn(args []string) (*life, error) {
	p, err := proctest.Start(n.rig.binary, []string{fmt.Sprint("FAULTS_NODE=", n.id)}, args...)
	if err != nil {
		return nil, err
	}
	memory, err := p.Cap()
	if err != nil {
		p.Kill()
		return nil, err
	}
	l := &life{Process: p, memory: memory, ended: make(chan struct{})}
	go func() {
		<-p.Exited
		l.endedAt = n.rig.now()
		close(l.ended)
	}()
	return l, nil
}

// start runs the server, again and again if it exits for want of its database.
func (n *node) start(ctx context.Context) error {
	args := []string{"serve", "--listen", "127.0.0.1:0", "--channels", n.rig.channels, "--database-url", n.proxy.URL, "--node", fmt.Sprint("node-", n.id)}
	// A script that never ends takes this much of a processor.
	args = append(args, "--max-jq-time", "2s")
	if n.rig.soak {
		args = append(args, "--retention", "10s", "--remember-ids", "1m", "--maintenance", "@every 5s")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		p, err := n.spawn(args)
		if err != nil {
			return err
		}
		until(ctx, func() bool { return p.Address() != "" || p.exited() })
		n.mu.Lock()
		n.url, n.lives = p.Address(), append(n.lives, p)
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

func (l *life) exited() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}

func (n *node) kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.lives) == 0 {
		return
	}
	l := n.lives[len(n.lives)-1]
	n.url = ""
	l.Kill()
	<-l.ended
}

// exits lists the node's processes that have ended.
func (n *node) exits() (all []Exit) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.lives {
		if !l.exited() {
			continue
		}
		e := Exit{At: l.endedAt, Node: n.id, Starting: l.Address() == "", Cause: l.Cmd.ProcessState.String()}
		if l.memory.Exceeded() {
			// An outage of the database does not excuse this, even at a start.
			e.Starting = false
			e.Cause = fmt.Sprintf("it passed its memory cap, with %d MB", l.memory.Peak()>>20)
		}
		all = append(all, e)
	}
	return all
}

// peakMemory is the most that any of the node's processes took with its workers, in bytes.
func (n *node) peakMemory() (peak int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.lives {
		peak = max(peak, l.memory.Peak())
	}
	return peak
}

// signal leaves out a server that is down or starting.
func (n *node) signal(s syscall.Signal) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.url == "" {
		return nil
	}
	err := n.lives[len(n.lives)-1].Cmd.Process.Signal(s)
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

// call makes a request as the administrator, with headers as names and values in turn.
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
	// Without this the transport would send a request again unasked, and unknown to the ledger.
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

// finish ends the server, and shows the end of its log if the run has failed.
func (n *node) finish() {
	n.kill()
	t := n.rig.t
	var log strings.Builder
	for i, p := range n.lives {
		fmt.Fprintf(&log, "-- life %d\n%s", i+1, &p.Stderr)
		if p.Tainted() || strings.Contains(p.Stderr.String(), "\ngoroutine ") {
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
