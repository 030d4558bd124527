package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestNoRequestIsRefusedDuringReloads(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().String()
	free.Close()
	channel := func(description string) string {
		return fmt.Sprintf("name: orders\ndescription: %s\ndevices:\n"+
			"  - {name: in, type: http-listen, listen: '%s', allow_anonymous: true}\n  - {name: store, type: queue}\n", description, address)
	}
	dir := writeChannel(t, channel("first"))
	save := func(text string) {
		if err := os.WriteFile(filepath.Join(dir, "orders.yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	args := []string{"serve", "--listen", "127.0.0.1:0", "--channels", dir, "--database-url", pgtest.URL(t)}
	p := start(t, nil, args...).awaitURL()
	reload := func(body string, into any) int { return p.call(http.MethodPost, "/api/v1/reload", body, into) }
	save(channel("second"))
	p.signal(syscall.SIGHUP)
	p.awaitLog("channel.reloaded")
	var state struct{ State, Description string }
	p.call(http.MethodGet, "/api/v1/channels/orders", "", &state)
	if state.State != "running" || state.Description != "second" {
		t.Fatalf("after SIGHUP the channel is %+v", state)
	}

	var sending sync.WaitGroup
	sent := 0
	stop := make(chan struct{})
	sending.Go(func() {
		for more := true; more; sent++ {
			response, err := http.Post("http://"+address, "text/plain", strings.NewReader("x"))
			if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusAccepted {
				t.Errorf("a caller got %+v, %v", response, err)
				return
			}
			select {
			case <-stop:
				more = false
			default:
			}
		}
	})
	for i := range 10 {
		var done struct{ Changed []string }
		save(channel(fmt.Sprint("take ", i)))
		if reload("", &done) != http.StatusOK || len(done.Changed) != 1 {
			t.Errorf("the reload changed %q", done.Changed)
		}
	}
	var problem struct{ Findings []string }
	save(channel("bad") + "  - {name: out, type: nonsense}\n")
	if reload("", &problem) != http.StatusUnprocessableEntity || len(problem.Findings) != 1 || !strings.Contains(problem.Findings[0], "orders.yaml:6:") {
		t.Errorf("a bad file gave %q", problem.Findings)
	}
	p.awaitLog("reload.refused")
	refused := start(t, nil, "reload", "--url", p.url)
	refused.wantExit(1)
	if !strings.Contains(refused.stderr.String(), problem.Findings[0]) {
		t.Errorf("sluice reload wrote %q, without the finding", refused.stderr)
	}
	close(stop)
	sending.Wait()
	p.await(counts{Processed: sent})
}

func TestWatchReloadsWhenAFileChanges(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	dir := writeChannel(t, bareChannel)
	p := start(t, nil, "serve", "--watch", "--listen", "127.0.0.1:0", "--channels", dir, "--database-url", pgtest.URL(t)).awaitURL()
	for _, step := range [][2]string{
		{"name: [", "reload.refused"},
		{strings.Replace(bareChannel, "orders", "more", 1), "channel.added"},
	} {
		if err := os.WriteFile(filepath.Join(dir, "more.yaml"), []byte(step[0]), 0o600); err != nil {
			t.Fatal(err)
		}
		p.awaitLog(step[1])
	}
	if status := p.call(http.MethodGet, "/api/v1/channels/more", "", nil); status != http.StatusOK {
		t.Errorf("the new channel answers %d", status)
	}
}
