package mllp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/network/certs"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/network/mllpwire"
)

// A pool keeps the connections to one partner. Each carries one message at a time.
type pool struct {
	address  string
	log      *slog.Logger
	maxReply devices.Size
	// certificates is nil without TLS.
	certificates *certs.Watched[*tls.Config]

	mu   sync.Mutex
	idle []*link
}

// rememberedIDs is how many control ids a connection remembers at least.
const rememberedIDs = 1000

// A link is one connection.
type link struct {
	// socket is the TCP connection, and conn is that or the TLS on it.
	socket, conn net.Conn
	frames       *mllpwire.Reader
	// secured is the TLS configuration that it was made with, or nil.
	secured *tls.Config
	// recent and older have the control ids that were answered on it.
	recent, older map[string]bool
}

func (l *link) hasCarried(id string) bool { return l.recent[id] || l.older[id] }

func (l *link) remember(id string) {
	if len(l.recent) == rememberedIDs {
		l.older = l.recent
		l.recent = map[string]bool{}
	}
	l.recent[id] = true
}

func (l *link) close() { _ = l.socket.Close() } // every answer that matters has been read

func (p *pool) tlsConfig() *tls.Config {
	if p.certificates == nil {
		return nil
	}
	return p.certificates.Get()
}

// takeIdle returns a connection that may carry the request, or nil.
func (p *pool) takeIdle(r request) *link {
	p.mu.Lock()
	var l *link
	if last := len(p.idle) - 1; last >= 0 {
		l = p.idle[last]
		p.idle = p.idle[:last]
	}
	p.mu.Unlock()
	// A second ACK for an earlier message with the same id would look like this one's.
	// And nothing would show that a one-way message went into a connection that was dead.
	if l != nil && (l.hasCarried(r.parsed.ControlID()) || r.isOneWay || l.secured != p.tlsConfig()) {
		l.close()
		return nil
	}
	return l
}

func (p *pool) dial(ctx context.Context) (*link, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, outage{httpcall.SimplifyError(err)}
	}
	l := &link{socket: socket, conn: socket, secured: p.tlsConfig(), recent: map[string]bool{}}
	if l.secured != nil {
		config := l.secured.Clone()
		config.ServerName, _, _ = net.SplitHostPort(p.address)
		secured := tls.Client(socket, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			l.close()
			return nil, outage{fmt.Errorf("TLS: %w", httpcall.SimplifyError(err))}
		}
		l.conn = secured
	}
	l.frames = mllpwire.NewReader(l.conn)
	return l, nil
}

// errClosed is the end of a connection before any of an answer has come.
var errClosed = errors.New("it closed the connection")

// exchange sends once more on a new connection if the partner has closed an idle one, as many do.
func (p *pool) exchange(ctx context.Context, r request) (*reply, error) {
	idle := p.takeIdle(r)
	if idle != nil {
		answer, err := p.use(ctx, idle, r)
		if !errors.Is(err, errClosed) {
			return answer, err
		}
	}
	l, err := p.dial(ctx)
	if err != nil && idle != nil {
		return nil, devices.Unanswered(err) // the partner may have read the message before it went down
	} else if err != nil {
		return nil, err
	}
	return p.use(ctx, l, r)
}

// use keeps the connection only after a proper answer. So a late ACK can never be taken for the next message's.
func (p *pool) use(ctx context.Context, l *link, r request) (*reply, error) {
	stop := context.AfterFunc(ctx, func() { _ = l.socket.SetDeadline(time.Now()) })
	answer, err := p.send(ctx, l, r)
	if !stop() || err != nil || r.isOneWay {
		l.close()
		return answer, err
	}
	l.remember(r.parsed.ControlID())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, l)
	return answer, nil
}

// oneWayWait is how long a one-way message waits for a refusal, unless the partner closes the connection earlier.
const oneWayWait = time.Second

func (p *pool) send(ctx context.Context, l *link, r request) (*reply, error) {
	if err := mllpwire.Write(l.conn, r.message); err != nil {
		// The partner cannot act on half a frame. It may have closed the connection because of this message's size.
		return nil, devices.Doubtful(devices.Transient(explain(err)))
	}
	if r.isOneWay {
		_ = l.conn.(interface{ CloseWrite() error }).CloseWrite() // if this fails, so does the read
		_ = l.conn.SetReadDeadline(time.Now().Add(oneWayWait))
	}
	for {
		err := l.frames.Await()
		switch {
		case r.isOneWay && (errors.Is(err, io.EOF) || errors.Is(err, os.ErrDeadlineExceeded)):
			return nil, nil
		case httpcall.IsTLSAlert(err):
			// In TLS 1.3 a client writes before it learns that its certificate is refused.
			return nil, outage{fmt.Errorf("TLS: %w", httpcall.SimplifyError(err))}
		case err != nil:
			return nil, devices.Unanswered(explain(err))
		}
		answer, err := p.readReply(ctx, l)
		switch {
		case err != nil:
			return nil, devices.Unanswered(err)
		case answer.ControlID == r.parsed.ControlID():
			return answer, nil
		case answer.ControlID == "" && !answer.Code.Accepts() && len(l.recent) == 0:
			// The partner could not read the id, and the connection has carried no other message.
			return answer, nil
		case !l.hasCarried(answer.ControlID):
			const text = "its answer has MSA-2 %.40q, but the message has MSH-10 %.40q; it says %s"
			return nil, devices.Unanswered(fmt.Errorf(text, answer.ControlID, r.parsed.ControlID(), answer.describe()))
		case !answer.Code.Accepts():
			p.log.Warn("the partner has sent a second acknowledgement, which refuses an earlier message", "event", "ack.late",
				"reason", fmt.Sprintf("the message with MSH-10 %.40q got %s", answer.ControlID, answer.describe()))
		}
	}
}

func (p *pool) readReply(ctx context.Context, l *link) (*reply, error) {
	reserved := 0
	body, err := l.frames.ReadRest(int(p.maxReply), func(size int) error {
		more := max(0, size-reserved)
		reserved += more
		return budget.Reserve(ctx, 3*devices.Size(more))
	})
	if err != nil {
		return nil, fmt.Errorf("its answer cannot be read: %s", explain(err).Error())
	}
	return parseReply(body)
}

// explain returns an error of the connection in words that are the same for each try.
func explain(err error) error {
	_, isJunk := errors.AsType[mllpwire.JunkError](err)
	_, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errors.New("timed out")
	case !isJunk && (isNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)):
		return errClosed
	}
	return err
}

// Close ends the connections.
func (p *pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.idle {
		l.close()
	}
	p.idle = nil
	return nil
}
