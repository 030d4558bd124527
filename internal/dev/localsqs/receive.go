package localsqs

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

const maxInFlight = 120_000

type receiveRequest struct {
	QueueURL                    string
	MaxNumberOfMessages         *int
	WaitTimeSeconds             *int
	VisibilityTimeout           *int
	ReceiveRequestAttemptID     string
	MessageAttributeNames       []string
	MessageSystemAttributeNames []string
	AttributeNames              []string // the older name of the one above
}

func (in receiveRequest) check() *apiError {
	outside := func(n *int, low, high int) bool { return n != nil && (*n < low || *n > high) }
	switch {
	case outside(in.MaxNumberOfMessages, 1, maxBatchEntries):
		return invalidf("MaxNumberOfMessages is 1 to %d.", maxBatchEntries)
	case outside(in.WaitTimeSeconds, 0, maxWaitSeconds):
		return invalidf("WaitTimeSeconds is 0 to %d.", maxWaitSeconds)
	case outside(in.VisibilityTimeout, 0, maxVisibilitySeconds):
		return invalidf("VisibilityTimeout is 0 to %d.", maxVisibilitySeconds)
	case !isOptionalID(in.ReceiveRequestAttemptID):
		return invalidf("ReceiveRequestAttemptId is 1 to 128 letters, digits and punctuation marks.")
	}
	return nil
}

// secondsOr returns the request's own duration, or else the queue's.
func (q *queue) secondsOr(own *int, setting string) time.Duration {
	if own != nil {
		return time.Duration(*own) * time.Second
	}
	return q.seconds(setting)
}

type receiveReply struct {
	Messages []delivery `json:",omitempty"`
}

type delivery struct {
	MessageID              string `json:"MessageId"`
	ReceiptHandle          string
	Body                   string
	MD5OfBody              string
	Attributes             map[string]string `json:",omitempty"`
	MessageAttributes      attributes        `json:",omitempty"`
	MD5OfMessageAttributes string            `json:",omitempty"`
}

func (s *Server) receiveMessage(c call, in receiveRequest) (any, *apiError) {
	if f := in.check(); f != nil {
		return nil, f
	}
	start := time.Now()
	for c.ctx.Err() == nil {
		var changed <-chan struct{}
		var sleep time.Duration
		out, f := s.withQueue(in.QueueURL, func(q *queue) (any, *apiError) {
			wait := q.secondsOr(in.WaitTimeSeconds, receiveWait)
			if q.counts[inFlight] >= maxInFlight && wait == 0 && !q.fifo() {
				return nil, apiErrorf("OverLimit", "The queue has %d messages in flight, which is its limit.", maxInFlight)
			}
			var out receiveReply
			for _, m := range s.take(q, in) {
				out.Messages = append(out.Messages, q.deliver(m, in))
			}
			sleep = wait - q.now.Sub(start)
			if out.Messages == nil && sleep > 0 {
				changed = q.watch()
				if next := q.hidden.top(); next != nil {
					sleep = min(sleep, next.visibleAt.Sub(q.now))
				}
			}
			return out, nil
		})
		if changed == nil {
			return out, f
		}
		select {
		case <-changed:
		case <-time.After(sleep):
		case <-c.ctx.Done():
		}
	}
	return receiveReply{}, nil
}

// A lease records which message a receive took, and until when it is hidden.
type lease struct {
	seq   uint64
	until time.Time
}

// take picks the messages of one receive and hides them.
func (s *Server) take(q *queue, in receiveRequest) []*message {
	attempt := in.ReceiveRequestAttemptID
	taken := q.replay(attempt)
	if taken == nil {
		limit := 1
		if in.MaxNumberOfMessages != nil {
			limit = *in.MaxNumberOfMessages
		}
		taken = s.pick(q, min(limit, maxInFlight-q.counts[inFlight]))
	}
	var leases []lease
	for _, m := range taken {
		q.hide(m, inFlight, q.secondsOr(in.VisibilityTimeout, visibilityTimeout))
		leases = append(leases, lease{m.seq, m.visibleAt})
	}
	if q.fifo() && attempt != "" && leases != nil {
		q.attempts.put(attempt, leases, q.now)
	}
	return taken
}

// replay returns what an earlier receive with this attempt id took, unless one
// of those messages has since been deleted, made visible or hidden again.
func (q *queue) replay(attempt string) []*message {
	var again []*message
	for _, l := range q.attempts.values[attempt] {
		m := q.bySeq[l.seq]
		if m == nil || m.state != inFlight || !m.visibleAt.Equal(l.until) {
			return nil
		}
		again = append(again, m)
	}
	return again
}

// pick puts up to limit messages in flight, oldest first, and as many of one
// FIFO group as it can.
func (s *Server) pick(q *queue, limit int) []*message {
	var picked []*message
	for len(picked) < limit && q.ready.top() != nil {
		for m := q.ready.top(); m != nil && len(picked) < limit; {
			next := m.successor()
			moved := s.deadLetter(q, m)
			if !moved {
				m.receives++
				m.firstReceivedAt = cmp.Or(m.firstReceivedAt, q.now)
				m.receivedAt = q.now
				q.setState(m, inFlight)
				picked = append(picked, m)
			}
			m = next
		}
	}
	return picked
}

func (q *queue) deliver(m *message, in receiveRequest) delivery {
	system := map[string]string{
		"SenderId":                         account,
		"SentTimestamp":                    strconv.FormatInt(m.sentAt.UnixMilli(), 10),
		"ApproximateFirstReceiveTimestamp": strconv.FormatInt(m.firstReceivedAt.UnixMilli(), 10),
		"ApproximateReceiveCount":          strconv.Itoa(m.receives),
		"MessageGroupId":                   m.groupID,
		"MessageDeduplicationId":           m.dedupID,
		"AWSTraceHeader":                   m.traceHeader,
		"DeadLetterQueueSourceArn":         m.source,
	}
	if q.fifo() {
		system["SequenceNumber"] = m.sequenceNumber()
	}
	user := m.attributes.matching(in.MessageAttributeNames)
	return delivery{
		MessageID: m.id, ReceiptHandle: q.handle(m), Body: m.body, MD5OfBody: m.bodyMD5,
		Attributes:        keepNamed(system, slices.Concat(in.MessageSystemAttributeNames, in.AttributeNames)),
		MessageAttributes: user, MD5OfMessageAttributes: user.digest(),
	}
}
