//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/proctest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// TestTutorial does what docs/tutorial.md says, block by block, in one shell:
//
//   - sh is run, and must succeed. After the comment "may take a moment" it is run until its output matches.
//   - text is lines that the sh before it prints, in order. "…" stands for any text, and spacing does not count.
//   - yaml is saved, and diff is applied, to the file that its first line names.
func TestTutorial(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	page, err := os.ReadFile("../../docs/tutorial.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?ms)^(<!-- may take a moment -->\n)?```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(string(page), -1)
	if len(blocks) == 0 || 2*len(blocks) != strings.Count(string(page), "```") {
		t.Fatalf("%d blocks were read, which is not all of the page's", len(blocks))
	}
	r := newReader(t)
	for i, block := range blocks {
		repeats := block[1] != ""
		kind := block[2]
		text := r.localize(block[3])
		switch {
		case kind == "sh" && i+1 < len(blocks) && blocks[i+1][2] == "text":
			r.follow(text, blocks[i+1][3], repeats)
		case kind == "sh":
			r.follow(text, "", repeats)
		case kind == "yaml" || kind == "diff":
			r.save(text, kind == "diff")
		case kind != "text" || i == 0 || blocks[i-1][2] != "sh":
			t.Fatalf("nothing checks this block:\n%s", block[0])
		}
	}
}

// A reader follows the page in a folder and a shell of its own.
type reader struct {
	t        *testing.T
	dir      string
	stdin    io.Writer
	terminal proctest.Output
	// addresses has the real address for each of the page's.
	addresses map[string]string
}

const pageWebhook = "127.0.0.1:8081"

func newReader(t *testing.T) *reader {
	// http-listen takes no port 0, so the system is asked beforehand. The other servers print theirs.
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &reader{t: t, dir: t.TempDir(), addresses: map[string]string{pageWebhook: free.Addr().String()}}
	free.Close()

	shell := exec.Command("bash", "-e")
	shell.Dir = r.dir
	shell.Stdout = &r.terminal
	shell.Stderr = &r.terminal
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.Env = append(sqstest.Env(), "SLUICE_LISTEN=127.0.0.1:0", "GORACE=atexit_sleep_ms=0", "HOME="+r.dir,
		"PATH="+filepath.Dir(os.Getenv(binaryVariable))+":"+os.Getenv("PATH"))
	stdin, err := shell.StdinPipe()
	err = errors.Join(err, shell.Start())
	if err != nil {
		t.Fatal(err)
	}
	r.stdin = stdin
	t.Cleanup(func() {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGTERM) // the shell, and the servers that a failure has left
		_ = shell.Wait()                                      // it was just ended
		if t.Failed() || strings.Contains(r.terminal.String()+r.log(), "DATA RACE") {
			t.Errorf("the terminal shows:\n%s\nserve.log has:\n%s", &r.terminal, r.log())
		}
	})
	r.run(`trap 'echo "[failed]"' ERR`)
	return r
}

func (r *reader) log() string {
	log, _ := os.ReadFile(filepath.Join(r.dir, "serve.log")) // there is none before the server starts
	return string(log)
}

// localize gives text the real addresses.
func (r *reader) localize(text string) string {
	return regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllStringFunc(text, func(address string) string {
		if r.addresses[address] == "" {
			r.t.Fatalf("the page uses %s before a server has printed it", address)
		}
		return r.addresses[address]
	})
}

// run types commands, waits for them, and returns where their output begins in the terminal.
func (r *reader) run(commands string) (from int) {
	from = len(r.terminal.String())
	fmt.Fprintf(r.stdin, "{ %s\n} </dev/null\necho '[done]'\n", commands)
	enginetest.Eventually(r.t, func() error {
		if output := r.terminal.String()[from:]; strings.Contains(output, "[failed]") {
			r.t.Fatalf("this failed:\n%s", commands)
		} else if !strings.Contains(output, "[done]") {
			return fmt.Errorf("this has not ended:\n%s", commands)
		}
		return nil
	})
	return from
}

// follow runs commands, and waits for the output that the page quotes.
func (r *reader) follow(commands, quoted string, repeats bool) {
	if webhook := r.addresses[pageWebhook]; strings.Contains(commands, webhook) {
		enginetest.Eventually(r.t, func() error {
			if !strings.Contains(r.log(), "address="+webhook) {
				return errors.New("the webhook does not listen")
			}
			return nil
		})
	}
	from := r.run(commands)
	tried := false
	pattern, announced := r.pattern(quoted)
	enginetest.Eventually(r.t, func() error {
		if repeats && tried {
			time.Sleep(50 * time.Millisecond) // each look starts a process
			from = r.run(commands)
		}
		tried = true
		found := pattern.FindStringSubmatch(r.terminal.String()[from:])
		if found == nil {
			return fmt.Errorf("the output of\n%slacks\n%s", commands, quoted)
		}
		if announced != "" {
			r.addresses[announced] = found[1]
		}
		return nil
	})
	// The commands that call the server find it by default, so the page does not name it.
	if announced == "127.0.0.1:8080" {
		r.run("export SLUICE_URL=http://" + r.addresses[announced])
	}
}

// pattern matches the quoted lines. If they announce a new address, its one group is the real one.
func (r *reader) pattern(quoted string) (pattern *regexp.Regexp, announced string) {
	const loopback = `127\.0\.0\.1:\d+`
	if address := regexp.MustCompile(loopback).FindString(quoted); address != "" && r.addresses[address] == "" {
		announced = address
	} else {
		quoted = r.localize(quoted)
	}
	var lines []string
	for line := range strings.Lines(quoted) {
		words := strings.Fields(regexp.QuoteMeta(line))
		lines = append(lines, `^ *`+strings.ReplaceAll(strings.Join(words, `[ \t]+`), "…", ".*")+` *$`)
	}
	text := "(?m)" + strings.Join(lines, `(?s:.*?)`)
	if announced != "" {
		text = strings.Replace(text, regexp.QuoteMeta(announced), "("+loopback+")", 1)
	}
	return regexp.MustCompile(text), announced
}

// save writes a file, or changes it by a diff of one hunk.
func (r *reader) save(text string, isDiff bool) {
	first, hunk, _ := strings.Cut(text, "\n")
	path := filepath.Join(r.dir, strings.TrimPrefix(first, "# "))
	if isDiff {
		without := func(sign byte) (side string) {
			for line := range strings.Lines(hunk) {
				if line[0] != sign {
					side += line[1:]
				}
			}
			return side
		}
		old, err := os.ReadFile(path)
		if err != nil || strings.Count(string(old), without('+')) != 1 {
			r.t.Fatalf("this does not fit its file (%v):\n%s", err, text)
		}
		text = strings.Replace(string(old), without('+'), without('-'), 1)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}
