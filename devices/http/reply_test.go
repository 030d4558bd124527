package http_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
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
		kind     string
		statuses []int
	}{
		{"pass", []int{200, 201, 299}},
		{"outage", []int{401, 407, 408, 425, 429, 503}},
		{"refusal", []int{400, 402, 409, 410, 413, 415, 422, 499}},
		{"doubtful", []int{300, 403, 404, 405}},
		{"doubtful, transient", []int{500, 501, 502, 504, 505, 599}},
	} {
		for _, status := range c.statuses {
			code := strconv.Itoa(status)
			got, notes := send(t, "url: "+url+"/{{ . }}", code)
			explained := strings.Contains(got.Reason, "answered "+code) && strings.HasSuffix(got.Reason, ": the reply")
			if devicetest.Sort(got) != c.kind || explained == (c.kind == "pass") {
				t.Errorf("%d: got %+v", status, got)
			}
			if e := notes.Exchange; e.Request != "POST "+url+"/"+code || !strings.HasPrefix(e.Status, code) || string(e.Reply) != "the\n  reply" {
				t.Errorf("%d: recorded %q", status, textOf(e))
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
		if got, _ := send(t, "url: "+url, "{}"); devicetest.Sort(got) != "doubtful" || !strings.Contains(got.Reason, location) {
			t.Errorf("%d: got %+v", status, got)
		}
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

func TestAcceptedMessagePassesDespiteAnIncompleteReply(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "half")
	})
	got, notes := send(t, "url: "+url, "")
	if got != devices.Pass() || string(notes.Exchange.Reply) != "half" || len(notes.Lines) != 1 || notes.Lines[0].Level != slog.LevelWarn {
		t.Errorf("got %+v, %q and %v", got, textOf(notes.Exchange), notes.Lines)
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
		if shown := fmt.Sprintf("%s %s", got.Reason, textOf(notes.Exchange)); got.Reason == "" || strings.Contains(shown, "hunter2") {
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

// textOf returns all the text of an exchange, which may be nil.
func textOf(x *devices.Exchange) string {
	if x == nil {
		return ""
	}
	return fmt.Sprintf("%s %s %s %s %s", x.Request, x.Status, x.Reply, x.ReplyHeaders, x.Body)
}
