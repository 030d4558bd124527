package localsqs

import (
	"strconv"
	"strings"
	"time"
)

// handle returns the receipt handle of m's latest receive. It encodes the queue,
// the message and the receive, so the server needs no table of handles.
func (q *queue) handle(m *message) string {
	return q.token + "-" + strconv.FormatUint(m.seq, 10) + "-" + strconv.Itoa(m.receives)
}

// byHandle returns the message that a handle was given for, or nil if it is
// gone, and whether the handle is that of its latest receive.
func (q *queue) byHandle(handle string) (m *message, latest bool, f *apiError) {
	rest, ours := strings.CutPrefix(handle, q.token+"-")
	digits, _, _ := strings.Cut(rest, "-")
	seq, err := strconv.ParseUint(digits, 10, 64)
	if !ours || err != nil {
		return nil, false, apiErrorf("ReceiptHandleIsInvalid", "The receipt handle is not one of this queue's.")
	}
	m = q.bySeq[seq]
	return m, m != nil && q.handle(m) == handle, nil
}

type handleEntry struct {
	entryID
	ReceiptHandle     string
	VisibilityTimeout *int
}

type handleRequest struct {
	QueueURL string
	handleEntry
}

type handleBatchRequest struct {
	QueueURL string
	Entries  []handleEntry
}

// onHandle turns an operation on one receipt handle into an SQS action.
func (s *Server) onHandle(do func(*queue, handleEntry) *apiError) func(call, handleRequest) (any, *apiError) {
	return func(_ call, in handleRequest) (any, *apiError) {
		return s.withQueue(in.QueueURL, func(q *queue) (any, *apiError) { return emptyReply{}, do(q, in.handleEntry) })
	}
}

// onHandles turns an operation on one receipt handle into an SQS batch action.
func (s *Server) onHandles(do func(*queue, handleEntry) *apiError) func(call, handleBatchRequest) (any, *apiError) {
	return func(_ call, in handleBatchRequest) (any, *apiError) {
		if f := checkBatch(in.Entries); f != nil {
			return nil, f
		}
		return s.withQueue(in.QueueURL, func(q *queue) (any, *apiError) {
			out := newBatchReply()
			for _, e := range in.Entries {
				f := do(q, e)
				out.add(e.entryID, e.entryID, f)
			}
			return out, nil
		})
	}
}

func deleteByHandle(q *queue, e handleEntry) *apiError {
	m, latest, f := q.byHandle(e.ReceiptHandle)
	switch {
	case m == nil:
		return f
	case q.fifo() && (!latest || m.state != inFlight):
		return invalidf("The receipt handle has expired.")
	case latest:
		q.remove(m)
	}
	return nil
}

func changeVisibility(q *queue, e handleEntry) *apiError {
	if e.VisibilityTimeout == nil {
		return missing("VisibilityTimeout")
	}
	m, latest, f := q.byHandle(e.ReceiptHandle)
	timeout := time.Duration(*e.VisibilityTimeout) * time.Second
	switch {
	case f != nil:
		return f
	case *e.VisibilityTimeout < 0 || *e.VisibilityTimeout > maxVisibilitySeconds:
		return invalidf("VisibilityTimeout is 0 to %d.", maxVisibilitySeconds)
	case !latest:
		return invalidf("The receipt handle has expired, or its message is gone.")
	case m.state != inFlight:
		return apiErrorf("MessageNotInflight", "The message is not in flight.")
	case q.now.Sub(m.receivedAt).Truncate(time.Second)+timeout > maxVisibilitySeconds*time.Second:
		return invalidf("VisibilityTimeout would hide the message for more than %d seconds since its receive.", maxVisibilitySeconds)
	}
	q.hide(m, inFlight, timeout)
	return nil
}
