package http_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
)

func TestStatusDecidesTheOutcome(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "the\n  reply")
	})
	for _, c := range []struct {
		outcome   devices.Outcome
		permanent bool
		statuses  []int
	}{
		{devices.Passed, false, []int{200, 201, 299}},
		{devices.Cancelled, false, []int{408, 429, 502, 503, 504}},
		{devices.Failed, true, []int{300, 400, 401, 404, 409, 499}},
		{devices.Failed, false, []int{500, 501, 505, 599}},
	} {
		for _, status := range c.statuses {
			code := strconv.Itoa(status)
			got, notes := send(t, "url: "+url+"/{{ . }}", code)
			explained := strings.Contains(got.Reason, "answered "+code) && strings.HasSuffix(got.Reason, ": the reply")
			if got.Outcome != c.outcome || got.Permanent != c.permanent || explained == (c.outcome == devices.Passed) {
				t.Errorf("%d: got %+v", status, got)
			}
			if e := notes.Exchange; e.Request != "POST "+url+"/"+code || !strings.HasPrefix(e.Status, code) || string(e.Reply) != "the\n  reply" {
				t.Errorf("%d: recorded %q", status, e)
			}
		}
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	for status, location := range map[int]string{301: elsewhere, 303: elsewhere, 307: elsewhere + "/new", 302: "/%zz"} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", location)
			w.WriteHeader(status)
		})
		if got, _ := send(t, "url: "+url, "{}"); got.Outcome != devices.Failed || !got.Permanent || !strings.Contains(got.Reason, location) {
			t.Errorf("%d: got %+v", status, got)
		}
	}
}

func TestNoAnswerCancels(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer untrusted.Close()
	resetting := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_ = conn.(*net.TCPConn).SetLinger(0)
			conn.Close()
		}
	})
	for url, want := range map[string]string{gone.URL: "refused", untrusted.URL: "certificate", resetting: "no answer"} {
		got, notes := send(t, "url: "+url, "{}")
		if got.Outcome != devices.Cancelled || !strings.Contains(got.Reason, want) || notes.Exchange.Status != "" {
			t.Errorf("want a cancel for %q, got %+v and %q", want, got, notes.Exchange)
		}
	}
}

func TestTimeOutCancels(t *testing.T) {
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	device := devicetest.Open(t, httpdevice.SendKind(), "url: "+url)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if got := device.Process(ctx, devices.NewMessage(nil)); got.Outcome != devices.Cancelled || !strings.Contains(got.Reason, "timed out") {
		t.Errorf("got %+v", got)
	}
}

func TestLongReplyIsCut(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, strings.Repeat("é\x00\xff", 1<<18))
	})
	got, notes := send(t, "url: "+url, "")
	if len(notes.Exchange.Reply) != 64<<10 || len(got.Reason) > 1000 || !utf8.ValidString(got.Reason) || strings.Contains(got.Reason, "\x00") {
		t.Errorf("kept %d bytes, with the reason %q", len(notes.Exchange.Reply), got.Reason)
	}
}

func TestAcceptedMessagePassesThoughTheReplyBreaksOff(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "half")
	})
	got, notes := send(t, "url: "+url, "")
	if got != devices.Pass() || string(notes.Exchange.Reply) != "half" || len(notes.Lines) != 1 || notes.Lines[0].Level != slog.LevelWarn {
		t.Errorf("got %+v, %q and %v", got, notes.Exchange, notes.Lines)
	}
}

func TestPasswordIsNeverShown(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	echoing := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		http.Error(w, "wrong password "+password, http.StatusUnauthorized)
	})
	for _, url := range []string{gone.URL, echoing} {
		got, notes := send(t, "url: "+strings.Replace(url, "//", "//ann:hunter2@", 1), "")
		if shown := fmt.Sprintf("%s %s", got.Reason, notes.Exchange); got.Reason == "" || strings.Contains(shown, "hunter2") {
			t.Errorf("got %s", shown)
		}
	}
}

func TestEveryLaneKeepsItsConnection(t *testing.T) {
	const lanes = 64
	var (
		arrived sync.WaitGroup
		mu      sync.Mutex
		clients = make(map[string]bool)
	)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		clients[r.RemoteAddr] = true
		mu.Unlock()
		arrived.Done()
		arrived.Wait()
	})
	device := devicetest.Open(t, httpdevice.SendKind(), "url: "+url)
	for range 2 {
		arrived.Add(lanes)
		var sent sync.WaitGroup
		for range lanes {
			sent.Go(func() {
				if got := device.Process(t.Context(), devices.NewMessage(nil)); got != devices.Pass() {
					t.Errorf("got %+v", got)
					arrived.Done()
				}
			})
		}
		sent.Wait()
	}
	if len(clients) != lanes {
		t.Errorf("%d lanes made %d connections", lanes, len(clients))
	}
}
