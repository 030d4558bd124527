package http

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/http/webhook"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/redact"
)

// stopWriteTimeout is how long writing an answer may take after a stop's
// deadline.
const stopWriteTimeout = time.Second

// A listener is an http-listen device.
type listener struct {
	ListenConfig
	env         devices.Env
	certificate *tls.Config
	// verifier is nil without a signature.
	verifier *webhook.Verifier
	// token finds the token if a caller repeats it in a header or parameter that
	// is stored.
	token *redact.Redactor
	// slots limits the concurrent requests.
	slots chan struct{}
	ports *ports
	port  *port
	// run is nil unless the listener is accepting requests. ports.mu guards it.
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

// Run implements [devices.Source].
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

// serve answers one request. It ignores errors from setting a deadline: they
// occur only on a closed connection, whose reads and writes fail too.
func (l *listener) serve(run *run, w http.ResponseWriter, r *http.Request) {
	conn := http.NewResponseController(w)
	_ = conn.SetReadDeadline(time.Now().Add(l.ReadTimeout))
	stop := context.AfterFunc(run.grace, func() {
		_ = conn.SetReadDeadline(time.Now())
		_ = conn.SetWriteDeadline(time.Now().Add(stopWriteTimeout))
	})
	defer stop()
	a := l.handle(run, w, r)
	if a.cause != "" {
		// Anyone can cause this, so it does not mark the device as unhealthy. The
		// log combines repeated lines.
		l.env.Log.Warn("a request was refused", "event", "request.refused", "status", a.status, "error", a.cause, "from", r.RemoteAddr)
		if l.env.Refused != nil {
			l.env.Refused(errors.New(a.cause))
		}
	}
	writeTimeout := l.ReadTimeout
	if run.grace.Err() != nil {
		writeTimeout = stopWriteTimeout
	}
	// Over HTTP/1.1 this renews the server's deadline, even if that has passed.
	_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	a.write(w)
}

// handle checks a request, reads its body and stores it. It makes every check
// that it can before it takes a slot or reads the body.
func (l *listener) handle(run *run, w http.ResponseWriter, r *http.Request) answer {
	if r.Method != l.Method {
		w.Header().Set("Allow", l.Method)
		return refuse(http.StatusMethodNotAllowed, "this path takes "+l.Method)
	}
	if l.Token != "" && !l.hasToken(r.Header) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return refuseAndLog(http.StatusUnauthorized, "the token is missing or wrong")
	}
	var signed *webhook.Request
	var err error
	if l.verifier != nil {
		signed, err = l.verifier.Begin(r.Header, time.Now())
		if err != nil {
			return refuseAndLog(http.StatusUnauthorized, err.Error())
		}
	}
	gzipped, err := l.mustDecompress(r.Header)
	if err != nil {
		w.Header().Set("Accept-Encoding", "gzip")
		return refuseAndLog(http.StatusUnsupportedMediaType, err.Error())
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
	var reservation devices.Hold
	if gzipped {
		body, reservation, err = l.readGzip(run.grace, w, r, signed)
	} else {
		body, reservation, err = budget.ReadRequest(run.grace, l.env.Memory, w, r, l.MaxBody)
	}
	if err != nil {
		return l.readFailure(run, err, gzipped)
	}
	defer reservation.Release()

	var delivery webhook.Delivery
	if signed != nil {
		delivery, err = signed.Verify(body)
		if err != nil {
			return refuseAndLog(http.StatusUnauthorized, err.Error())
		}
	}
	if delivery.Handshake {
		return textAnswer(delivery.Reply)
	}
	return l.store(run, w, r, l.message(r, body, delivery))
}

// store emits a request's message, and waits for the verdict.
func (l *listener) store(run *run, w http.ResponseWriter, r *http.Request, m *devices.Message) answer {
	// The server keeps reading to notice when the caller disconnects. It would
	// mistake an expired read deadline for that.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})

	ctx, cancel := context.WithTimeout(run.grace, l.MaxWait)
	defer cancel()
	stop := context.AfterFunc(r.Context(), cancel)
	defer stop()
	verdicts := run.emit(ctx, m)
	a := answerTo(verdicts[0])
	if a.status == http.StatusAccepted && l.verifier != nil && l.verifier.Scheme.EmptyReply {
		empty := textAnswer("")
		empty.id = a.id
		return empty
	}
	return a
}

func (l *listener) message(r *http.Request, body []byte, delivery webhook.Delivery) *devices.Message {
	m := devices.NewMessage(body)
	m.SourceID = delivery.ID
	m.Origin.Name = delivery.Origin
	if id := r.Header.Get(l.IDHeader); id != "" {
		// The origin is the header's name, because different headers have different
		// ids. It does not include the path, so a caller that moves to a new path
		// keeps its ids.
		m.SourceID = id
		m.Origin.Name = strings.ToLower(l.IDHeader)
	}
	m.Meta = devices.Metadata{}
	keep := func(name string, values []string) {
		if len(values) > 0 {
			m.Meta[name] = devices.Text(strings.Join(values, ", "))
		}
	}
	r.Header.Set("Host", r.Host) // net/http removes it from the headers
	for _, name := range l.Headers {
		keep("header_"+snakeCase(name), r.Header.Values(name))
	}
	query := r.URL.Query()
	for _, name := range l.Query {
		keep("query_"+name, query[name])
	}
	formats.SetCharset(m, formats.CharsetOfContentType(r.Header.Get("Content-Type")))
	m.JoinTrace(devices.TraceInHeader(r.Header.Values))
	for _, value := range m.Meta {
		if l.token.String(value.Data) != value.Data {
			m.Restricted = true
		}
	}
	return m
}
