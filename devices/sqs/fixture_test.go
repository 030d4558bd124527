package sqs

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/internal/sqstest"
)

func TestMain(m *testing.M) {
	for _, pair := range sqstest.Env() {
		name, value, _ := strings.Cut(pair, "=")
		os.Setenv(name, value)
	}
	// A device that lost its endpoint ends up here, and not at AWS.
	nowhere := httptest.NewServer(http.NotFoundHandler())
	os.Setenv("AWS_ENDPOINT_URL", nowhere.URL)
	// The tests spend their time waiting for SQS's whole seconds, so more can run than there are cores.
	_ = flag.Set("test.parallel", "8")
	code := pgtest.Main(m)
	nowhere.Close()
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// open opens a device from its settings, as a channel file gives them.
func open(t *testing.T, kind devices.Kind, health func(error), settings string, args ...any) any {
	t.Helper()
	c, findings := config.Loader{}.Decode(kind, fmt.Sprintf(settings, args...))
	if findings != nil {
		t.Fatal(findings)
	}
	device, err := kind.Open(c, devices.Env{Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Health: health})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { device.(io.Closer).Close() })
	return device
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q does not say %q", got, part)
		}
	}
}

// A call is one request that a proxy has seen.
type call struct {
	action string
	// n counts the calls of this action, from 1.
	n      int
	header http.Header
	input  struct {
		MaxNumberOfMessages             int
		VisibilityTimeout, DelaySeconds int
		Entries                         []entry
	}
}

type entry struct {
	ID                string `json:"Id"`
	ReceiptHandle     string
	VisibilityTimeout *int `json:",omitempty"`
}

// An exchange is a call that is still to be answered.
type exchange struct {
	call
	w        http.ResponseWriter
	r        *http.Request
	body     []byte
	upstream http.Handler
}

// forward has the real server act, and returns its reply unsent.
func (x *exchange) forward() *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	r := x.r.Clone(x.r.Context())
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(x.body)), int64(len(x.body))
	x.upstream.ServeHTTP(reply, r)
	return reply
}

func (x *exchange) relay(reply *httptest.ResponseRecorder) {
	x.w.Header().Set("X-Amzn-Query-Error", reply.Header().Get("X-Amzn-Query-Error"))
	x.w.WriteHeader(reply.Code)
	_, _ = x.w.Write(reply.Body.Bytes())
}

func (x *exchange) answer(status int, body any) {
	x.w.WriteHeader(status)
	_ = json.NewEncoder(x.w).Encode(body)
}

func (x *exchange) refuse(status int, code string) {
	x.answer(status, map[string]string{"__type": "com.amazonaws.sqs#" + code, "message": "Says the proxy."})
}

// hang answers nothing for as long as the client waits.
func (x *exchange) hang() { <-x.r.Context().Done() }

// A proxy stands in front of a server, to record calls and spoil some.
type proxy struct {
	*httptest.Server
	mu   sync.Mutex
	seen []call
}

// spoilers take over the calls of the actions that they are named for. One
// that returns false lets the call through.
type spoilers map[string]func(*exchange) bool

func refusing(status int, code string) func(*exchange) bool {
	return func(x *exchange) bool { x.refuse(status, code); return true }
}

func newProxy(t *testing.T, s *sqstest.Server, spoil spoilers) *proxy {
	t.Helper()
	target, err := url.Parse(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	upstream := httputil.NewSingleHostReverseProxy(target)
	upstream.Transport = &http.Transport{DisableKeepAlives: true}
	upstream.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	p := new(proxy)
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{w: w, r: r, upstream: upstream}
		x.action, x.header = strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AmazonSQS."), r.Header
		x.body, _ = io.ReadAll(r.Body)
		_ = json.Unmarshal(x.body, &x.input)
		x.n = len(p.calls(x.action)) + 1
		p.mu.Lock()
		p.seen = append(p.seen, x.call)
		p.mu.Unlock()
		if spoil[x.action] == nil || !spoil[x.action](x) {
			x.relay(x.forward())
		}
	}))
	t.Cleanup(p.Close)
	return p
}

func startProxy(t *testing.T, s *sqstest.Server, spoil spoilers) *proxy {
	t.Helper()
	p := newProxy(t, s, spoil)
	p.Start()
	return p
}

// calls returns the calls of one action so far, or of all if action is empty.
func (p *proxy) calls(action string) []call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.seen), func(c call) bool { return action != "" && c.action != action })
}
