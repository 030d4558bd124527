package localsqs

import (
	"cmp"
	"slices"
)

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

const (
	maxMoveRate = 500
	// maxMoveTasks is how many of a queue's move tasks are remembered.
	maxMoveTasks = 10
)

type moveRequest struct {
	SourceArn, DestinationArn                string
	MaxNumberOfMessagesPerSecond, MaxResults int
}

// A moveTask is a finished move, as it is listed.
type moveTask struct {
	Status, SourceArn            string
	DestinationArn               string `json:",omitempty"`
	MaxNumberOfMessagesPerSecond int    `json:",omitempty"`
	Moved                        int    `json:"ApproximateNumberOfMessagesMoved"`
	ToMove                       int    `json:"ApproximateNumberOfMessagesToMove"`
	FailureReason                string `json:",omitempty"`
	StartedTimestamp             int64
}

// startMessageMoveTask moves the visible dead letters, under new ids, and has
// finished when it answers, whatever the rate. One that has no queue to go back
// to stays, and fails the task.
func (s *Server) startMessageMoveTask(_ call, in moveRequest) (any, *fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, destination := s.byARN(in.SourceArn), s.byARN(in.DestinationArn)
	switch {
	case q == nil, in.DestinationArn != "" && destination == nil:
		return nil, faultf("ResourceNotFoundException", "There is no queue with that ARN.")
	case len(s.sources(q)) == 0:
		return nil, invalidf("The source must be the dead-letter queue of another.")
	case destination != nil && destination.fifo() != q.fifo():
		return nil, invalidf("The source and the destination must be of the same type.")
	case in.MaxNumberOfMessagesPerSecond < 0 || in.MaxNumberOfMessagesPerSecond > maxMoveRate:
		return nil, invalidf("MaxNumberOfMessagesPerSecond is 1 to %d.", maxMoveRate)
	}
	q.advance()
	var letters []*message
	for e := q.arrivals.Front(); e != nil; e = e.Next() {
		letters = append(letters, e.Value.(*message))
	}
	task := moveTask{
		Status: "COMPLETED", SourceArn: in.SourceArn, DestinationArn: in.DestinationArn,
		MaxNumberOfMessagesPerSecond: in.MaxNumberOfMessagesPerSecond, ToMove: q.counts[visible], StartedTimestamp: q.now.UnixMilli(),
	}
	for _, m := range letters {
		switch to := cmp.Or(destination, s.byARN(m.source)); {
		case m.state != visible:
		case to == nil:
			task.Status, task.FailureReason = "FAILED", "CouldNotDetermineMessageSource"
		default:
			q.remove(m)
			to.advance()
			to.add(&message{content: m.content, id: newID(), sentAt: to.now}, 0)
			task.Moved++
		}
	}
	if len(q.moves) > 0 {
		// Only its start tells a finished task from the one before.
		task.StartedTimestamp = max(task.StartedTimestamp, q.moves[0].StartedTimestamp+1)
	}
	q.moves = append([]moveTask{task}, q.moves[:min(len(q.moves), maxMoveTasks-1)]...)
	return map[string]string{"TaskHandle": newID()}, nil
}

func (s *Server) listMessageMoveTasks(_ call, in moveRequest) (any, *fault) {
	if in.MaxResults < 0 || in.MaxResults > maxMoveTasks {
		return nil, invalidf("MaxResults is 1 to %d.", maxMoveTasks)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.byARN(in.SourceArn)
	if q == nil {
		return nil, faultf("ResourceNotFoundException", "There is no queue with that ARN.")
	}
	return map[string]any{"Results": q.moves[:min(len(q.moves), cmp.Or(in.MaxResults, 1))]}, nil
}

// listDeadLetterSourceQueues gives them all in one page.
func (s *Server) listDeadLetterSourceQueues(c call, in queueRequest) (any, *fault) {
	return s.withQueue(in.QueueURL, func(q *queue) (any, *fault) {
		urls := []string{}
		for _, name := range s.sources(q) {
			urls = append(urls, c.queueURL(name))
		}
		return map[string]any{"queueUrls": urls}, nil
	})
}

// sources returns the names of the queues whose dead letters go to q, in order.
func (s *Server) sources(q *queue) (names []string) {
	for name, other := range s.queues {
		if other.redrive.target == q.arn() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
