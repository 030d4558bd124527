package localsqs

import "cmp"

// deadLetter moves m to q's dead-letter queue if it has used up its receives.
func (s *Server) deadLetter(q *queue, m *message) bool {
	target := s.byARN(q.redrive.target)
	if target == nil || target == q || m.receives < q.redrive.maxReceives {
		return false
	}
	q.remove(m)
	target.advance()
	target.add(&message{
		content: m.content, id: m.id, source: q.arn(),
		receives: m.receives, sentAt: m.sentAt, firstReceivedAt: m.firstReceivedAt,
	}, 0)
	return true
}

type moveRequest struct{ SourceArn, DestinationArn string }

// startMessageMoveTask moves the visible dead letters, under new ids, and has
// finished when it answers. One whose own source queue is gone stays.
func (s *Server) startMessageMoveTask(_ call, in moveRequest) (any, *fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, destination := s.byARN(in.SourceArn), s.byARN(in.DestinationArn)
	switch {
	case q == nil, in.DestinationArn != "" && destination == nil:
		return nil, faultf("ResourceNotFoundException", "There is no queue with that ARN.")
	case !s.isDeadLetterQueue(q):
		return nil, invalidf("The source must be the dead-letter queue of another.")
	case destination != nil && destination.fifo() != q.fifo():
		return nil, invalidf("The source and the destination must be of the same type.")
	}
	q.advance()
	var letters []*message
	for e := q.arrivals.Front(); e != nil; e = e.Next() {
		letters = append(letters, e.Value.(*message))
	}
	for _, m := range letters {
		if to := cmp.Or(destination, s.byARN(m.source)); to != nil && m.state == visible {
			q.remove(m)
			to.advance()
			to.add(&message{content: m.content, id: newID(), sentAt: to.now}, 0)
		}
	}
	return map[string]string{"TaskHandle": newID()}, nil
}

func (s *Server) isDeadLetterQueue(q *queue) bool {
	for _, other := range s.queues {
		if other.redrive.target == q.arn() {
			return true
		}
	}
	return false
}
