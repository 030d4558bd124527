//go:build unix

package localpg

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// command prepares one of PostgreSQL's programs to run as the account, without
// the user's locale and PG* variables.
func (a account) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"LC_ALL=C", "TZ=UTC"}
	if libraries := os.Getenv("LD_LIBRARY_PATH"); libraries != "" {
		cmd.Env = append(cmd.Env, "LD_LIBRARY_PATH="+libraries)
	}
	// In its own process group the server does not receive Ctrl-C, so it keeps
	// running while Sluice finishes the work in progress.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if a.switchUser {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}
	}
	stopWithParent(cmd.SysProcAttr)
	return cmd
}

// A process is a child that has been started.
type process struct {
	*os.Process
	done chan struct{}
	err  error // how it exited; read it after done
}

func spawn(cmd *exec.Cmd) (*process, error) {
	p := &process{done: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(p.done)
		// The parent-death signal is sent when this thread ends, so no other goroutine may use the thread and end it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		<-p.done
		return nil, err
	}
	p.Process = cmd.Process
	return p, nil
}

// stop asks for a fast shutdown, then an immediate one, then kills. It returns
// how the process exited.
func (p *process) stop() error {
	for _, step := range []struct {
		signal  syscall.Signal
		timeout time.Duration
	}{
		{syscall.SIGINT, time.Second}, // a child that has not yet set its handlers misses this one
		{syscall.SIGINT, time.Minute},
		{syscall.SIGQUIT, 10 * time.Second},
	} {
		_ = p.Signal(step.signal) // fails only if it has exited
		select {
		case <-p.done:
			return p.err
		case <-time.After(step.timeout):
		}
	}
	_ = p.Kill()
	<-p.done
	return p.err
}

// run runs a short-lived program and returns its output. If the program fails, the error quotes the output.
func run(ctx context.Context, cmd *exec.Cmd) (string, error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	p, err := spawn(cmd)
	if err != nil {
		return "", err
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		_ = p.stop() // it was interrupted, so its status is meaningless
		return "", context.Cause(ctx)
	}
	text := string(bytes.TrimSpace(output.Bytes()))
	if p.err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), p.err, text)
	}
	return text, nil
}

// poll calls check until it returns true or an error, or until ctx ends.
func poll(ctx context.Context, check func() (bool, error)) error {
	for {
		ok, err := check()
		if ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(5 * time.Millisecond):
		}
	}
}
