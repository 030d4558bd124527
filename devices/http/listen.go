package http

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/internal/webhook"
)

// lastWrite is how long an answer may take to go out once a stop's time is up.
const lastWrite = time.Second

type listener struct {
	ListenConfig
	env         devices.Env
	certificate *tls.Config
	// verifier is nil without a signature.
	verifier *webhook.Verifier
	// token finds the token, should a caller repeat it in something that is kept.
	token *redact.Redactor
	slots chan struct{}
	ports *ports
	port  *port
	// run is nil unless the listener takes requests.
	run *run
}

// A run is one call of Run.
type run struct {
	grace    context.Context
	emit     devices.Emit
	requests sync.WaitGroup
}

// Responds marks the listener as a [devices.Responder].
func (l *listener) Responds() {}

func (l *listener) Run(ctx context.Context, emit devices.Emit) error {
	b, err := l.ports.join(l, &run{grace: devices.Grace(ctx), emit: emit})
	if err != nil {
		return err
	}
	defer l.ports.leave(l)
	l.env.Health(nil)
	l.env.Log.Info("listening", "address", l.port.address, "path", l.Path)
	select {
	case <-ctx.Done():
		return nil
	case <-b.ended:
		return fmt.Errorf("the listener on %s has failed: %w", l.port.address, b.err)
	}
}

// serve answers one request. Setting a deadline fails only on a closed connection, whose reads and writes fail too.
func (l *listener) serve(run *run, w http.ResponseWriter, r *http.Request) {
	conn := http.NewResponseController(w)
	_ = conn.SetReadDeadline(time.Now().Add(l.ReadTimeout))
	defer context.AfterFunc(run.grace, func() {
		_ = conn.SetReadDeadline(time.Now())
		_ = conn.SetWriteDeadline(time.Now().Add(lastWrite))
	})()
	a := l.take(run, w, r)
	if a.cause != "" {
		// Anyone can cause this, so it does not mark the device unhealthy. The log folds repeats.
		l.env.Log.Warn("a request was refused", "event", "request.refused", "status", a.status, "error", a.cause, "from", r.RemoteAddr)
	}
	patience := l.ReadTimeout
	if run.grace.Err() != nil {
		patience = lastWrite
	}
	// Over HTTP/1.1 this renews the server's deadline, even if that has passed.
	_ = conn.SetWriteDeadline(time.Now().Add(patience))
	a.write(w)
}

// take checks all that it can before it spends a slot or reads the body.
func (l *listener) take(run *run, w http.ResponseWriter, r *http.Request) answer {
	if r.Method != l.Method {
		w.Header().Set("Allow", l.Method)
		return refuse(http.StatusMethodNotAllowed, "this path takes "+l.Method)
	}
	if l.Token != "" && !l.hasToken(r.Header) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return reject(http.StatusUnauthorized, "the token is missing or wrong")
	}
	var signed *webhook.Request
	var err error
	if l.verifier != nil {
		signed, err = l.verifier.Begin(r.Header, time.Now())
		if err != nil {
			return reject(http.StatusUnauthorized, err.Error())
		}
	}
	gzipped, err := l.mustDecompress(r.Header)
	if err != nil {
		w.Header().Set("Accept-Encoding", "gzip")
		return reject(http.StatusUnsupportedMediaType, err.Error())
	}
	if r.ContentLength > int64(l.MaxBody) {
		return l.tooLarge(gzipped)
	}
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	default:
		return refuse(http.StatusServiceUnavailable, "too many concurrent requests")
	}

	var body []byte
	var hold devices.Hold
	if gzipped {
		body, hold, err = l.readGzip(run.grace, w, r, signed)
	} else {
		body, hold, err = budget.ReadRequest(run.grace, l.env.Memory, w, r, l.MaxBody)
	}
	if err != nil {
		return l.readFailure(run, err, gzipped)
	}
	defer hold.Release()

	var delivery webhook.Delivery
	if signed != nil {
		delivery, err = signed.Verify(body)
		if err != nil {
			return reject(http.StatusUnauthorized, err.Error())
		}
	}
	if delivery.Handshake {
		return textAnswer(delivery.Reply)
	}
	return l.store(run, w, r, l.message(r, body, delivery))
}

// store emits a request's message, and waits for the verdict.
func (l *listener) store(run *run, w http.ResponseWriter, r *http.Request, m *devices.Message) answer {
	// The server reads on to notice a caller that leaves, and would take the deadline for that.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})

	ctx, cancel := context.WithTimeout(run.grace, l.MaxWait)
	defer cancel()
	defer context.AfterFunc(r.Context(), cancel)()
	a := answerTo(run.emit(ctx, m)[0])
	if a.status == http.StatusAccepted && l.verifier != nil && l.verifier.Scheme.EmptyReply {
		empty := textAnswer("")
		empty.id = a.id
		return empty
	}
	return a
}

func (l *listener) message(r *http.Request, body []byte, delivery webhook.Delivery) *devices.Message {
	m := devices.NewMessage(body)
	m.SourceID, m.Origin.Name = delivery.ID, delivery.Origin
	if id := r.Header.Get(l.IDHeader); id != "" {
		// Another header has other ids. The path does not count: a caller that moves to a new one keeps its ids.
		m.SourceID, m.Origin.Name = id, strings.ToLower(l.IDHeader)
	}
	m.Meta = devices.Metadata{}
	keep := func(name string, values []string) {
		if len(values) > 0 {
			m.Meta[name] = devices.Text(strings.Join(values, ", "))
		}
	}
	r.Header.Set("Host", r.Host) // the server has moved it out
	for _, name := range l.Headers {
		keep("header_"+snakeCase(name), r.Header.Values(name))
	}
	query := r.URL.Query()
	for _, name := range l.Query {
		keep("query_"+name, query[name])
	}
	m.JoinTrace(devices.TraceInHeader(r.Header.Values))
	for _, value := range m.Meta {
		if l.token.String(value.Data) != value.Data {
			m.Restricted = true
		}
	}
	return m
}
