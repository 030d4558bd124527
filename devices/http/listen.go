package http

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/internal/units"
)

// lastWrite is how long an answer may take to go out once a stop's time is up.
const lastWrite = time.Second

type listener struct {
	ListenConfig
	env         devices.Env
	certificate *tls.Config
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
	switch {
	case r.Method != l.Method:
		w.Header().Set("Allow", l.Method)
		return refuse(http.StatusMethodNotAllowed, "this path takes "+l.Method)
	case l.Token != "" && !l.hasToken(r.Header):
		w.Header().Set("WWW-Authenticate", "Bearer")
		return refuse(http.StatusUnauthorized, "the token is missing or wrong")
	case l.Signature != nil && l.Signature.claimed(r.Header) == nil:
		return refuse(http.StatusUnauthorized, fmt.Sprintf("the header %s must hold the signature as %s%s", l.Signature.Header, l.Signature.Prefix, strings.ToUpper(l.Signature.Encoding)))
	case r.ContentLength > int64(l.MaxBody):
		return l.tooLarge()
	}
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	default:
		return refuse(http.StatusServiceUnavailable, "too many requests are in hand")
	}

	body, hold, err := budget.ReadRequest(run.grace, l.env.Memory, w, r, l.MaxBody)
	if err == nil {
		defer hold.Release()
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return l.tooLarge()
	case err != nil && run.grace.Err() != nil:
		return refuse(http.StatusServiceUnavailable, "the channel is stopping")
	case errors.Is(err, devices.ErrBusy):
		return refuse(http.StatusServiceUnavailable, err.Error())
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "the body did not arrive within "+units.FormatDuration(l.ReadTimeout))
	case err != nil:
		return refuse(http.StatusBadRequest, "the body broke off")
	case l.Signature != nil && !l.Signature.signs(r.Header, body):
		return refuse(http.StatusUnauthorized, "the signature does not match the body")
	}
	// The server reads on to notice a caller that leaves, and would take the deadline for that.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})

	ctx, cancel := context.WithTimeout(run.grace, l.MaxWait)
	defer cancel()
	defer context.AfterFunc(r.Context(), cancel)()
	return answerTo(run.emit(ctx, l.message(r, body))[0])
}

func (l *listener) tooLarge() answer {
	return refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of "+units.FormatSize(l.MaxBody))
}

func (l *listener) message(r *http.Request, body []byte) *devices.Message {
	m := devices.NewMessage(body)
	m.SourceID, m.Meta = r.Header.Get(l.IDHeader), devices.Metadata{}
	// Another header has other ids. The path does not count: a caller that moves to a new one keeps its ids.
	m.Origin.Name = strings.ToLower(l.IDHeader)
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
