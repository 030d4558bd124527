// Package sqsproxy is for tests only. It has a proxy that records the calls to
// an SQS server, and can answer some of them itself to simulate failures.
package sqsproxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// A Call is one request that a proxy has seen.
type Call struct {
	Action string
	// Number counts the calls of this action, from 1.
	Number int
	Header http.Header
	Input  struct {
		MaxNumberOfMessages             int
		VisibilityTimeout, DelaySeconds int
		Entries                         []Entry
	}
}

// An Entry is one entry of a batch call.
type Entry struct {
	ID                string `json:"Id"`
	ReceiptHandle     string
	VisibilityTimeout *int `json:",omitempty"`
}

// A Request is a call that is still to be answered.
type Request struct {
	Call
	Writer   http.ResponseWriter
	HTTP     *http.Request
	Body     []byte
	upstream http.Handler
}

// Forward sends the call to the real server. It returns the reply and does not pass it to the client.
func (x *Request) Forward() *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	r := x.HTTP.Clone(x.HTTP.Context())
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(x.Body)), int64(len(x.Body))
	x.upstream.ServeHTTP(reply, r)
	return reply
}

func (x *Request) relay(reply *httptest.ResponseRecorder) {
	x.Writer.Header().Set("X-Amzn-Query-Error", reply.Header().Get("X-Amzn-Query-Error"))
	x.Writer.WriteHeader(reply.Code)
	_, _ = x.Writer.Write(reply.Body.Bytes())
}

// Answer replies with a status and a JSON body.
func (x *Request) Answer(status int, body any) {
	x.Writer.WriteHeader(status)
	_ = json.NewEncoder(x.Writer).Encode(body)
}

// Refuse replies with an SQS error.
func (x *Request) Refuse(status int, code string) {
	x.Answer(status, map[string]string{"__type": "com.amazonaws.sqs#" + code, "message": "Says the proxy."})
}

// Hang blocks until the client gives up.
func (x *Request) Hang() { <-x.HTTP.Context().Done() }

// A Proxy records the calls to a server, and passes some to interceptors.
type Proxy struct {
	*httptest.Server
	mu   sync.Mutex
	seen []Call
}

// Calls returns the calls of one action so far, or of all if action is empty.
func (p *Proxy) Calls(action string) []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.seen), func(c Call) bool { return action != "" && c.Action != action })
}

// Interceptors handle calls, by action name. If one returns false, the call
// goes on to the server.
type Interceptors map[string]func(*Request) bool

// Refusing returns an interceptor that answers every call with an SQS error.
func Refusing(status int, code string) func(*Request) bool {
	return func(x *Request) bool {
		x.Refuse(status, code)
		return true
	}
}

// New returns a proxy that is not started yet. It is closed when the test ends.
func New(t *testing.T, s *sqstest.Server, intercept Interceptors) *Proxy {
	t.Helper()
	target, err := url.Parse(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	upstream := httputil.NewSingleHostReverseProxy(target)
	upstream.Transport = &http.Transport{DisableKeepAlives: true}
	upstream.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	p := new(Proxy)
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := &Request{Writer: w, HTTP: r, upstream: upstream}
		x.Action = strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AmazonSQS.")
		x.Header = r.Header
		x.Body, _ = io.ReadAll(r.Body)
		_ = json.Unmarshal(x.Body, &x.Input)
		x.Number = len(p.Calls(x.Action)) + 1
		p.mu.Lock()
		p.seen = append(p.seen, x.Call)
		p.mu.Unlock()
		handled := false
		if interceptor := intercept[x.Action]; interceptor != nil {
			handled = interceptor(x)
		}
		if !handled {
			x.relay(x.Forward())
		}
	}))
	t.Cleanup(p.Close)
	return p
}

// Start returns a running proxy.
func Start(t *testing.T, s *sqstest.Server, intercept Interceptors) *Proxy {
	t.Helper()
	p := New(t, s, intercept)
	p.Start()
	return p
}
