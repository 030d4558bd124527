package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	barWidth  = 24
	barEvery  = 100 * time.Millisecond
	lineEvery = 2 * time.Second
)

// A progress shows a bar on a terminal. Elsewhere it prints a line every few seconds.
type progress struct {
	out      io.Writer
	terminal bool

	mu    sync.Mutex
	next  time.Time
	width int
	ended bool
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func newProgress(out io.Writer) *progress {
	if isTerminal(out) {
		return &progress{out: out, terminal: true}
	}
	return &progress{out: out, next: time.Now().Add(lineEvery)}
}

// show says how far the work is, unless it has just done so. A total of 0 is unknown.
func (p *progress) show(done, total int64, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended || time.Now().Before(p.next) {
		return
	}
	if total > 0 {
		done = min(done, total)
		text = fmt.Sprintf("%3d%% %s", 100*done/total, text)
	}
	if !p.terminal {
		p.next = time.Now().Add(lineEvery)
		fmt.Fprintln(p.out, text)
		return
	}
	if total > 0 {
		text = fmt.Sprintf("[%-*s] %s", barWidth, strings.Repeat("#", int(barWidth*done/total)), text)
	}
	p.next = time.Now().Add(barEvery)
	p.width = max(p.width, len(text))
	fmt.Fprintf(p.out, "\r%-*s", p.width, text)
}

// end clears the bar, so that the result takes its line.
func (p *progress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.width > 0 && !p.ended {
		fmt.Fprintf(p.out, "\r%*s\r", p.width, "")
	}
	p.ended = true
}

// A watcher is a writer that passes the bytes to a function and stores nothing.
type watcher func([]byte)

func (w watcher) Write(p []byte) (int, error) {
	w(p)
	return len(p), nil
}
