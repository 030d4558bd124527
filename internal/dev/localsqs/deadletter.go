package localsqs

import (
	"cmp"
	"slices"
)

// deadLetter moves m to q's dead-letter queue if it has been received too often, and reports whether it did.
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

// startMessageMoveTask moves the visible dead letters, and gives them new ids. It ignores
// the rate, and finishes before it responds. A message that has no queue to go back to
// stays, and makes the task fail.
func (s *Server) startMessageMoveTask(_ call, in moveRequest) (any, *apiError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.byARN(in.SourceArn)
	destination := s.byARN(in.DestinationArn)
	switch {
	case q == nil, in.DestinationArn != "" && destination == nil:
		return nil, apiErrorf("ResourceNotFoundException", "There is no queue with that ARN.")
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
		to := cmp.Or(destination, s.byARN(m.source))
		switch {
		case m.state != visible:
		case to == nil:
			task.Status = "FAILED"
			task.FailureReason = "CouldNotDetermineMessageSource"
		default:
			q.remove(m)
			to.advance()
			to.add(&message{content: m.content, id: newID(), sentAt: to.now}, 0)
			task.Moved++
		}
	}
	if len(q.moves) > 0 {
		// Clients can distinguish finished tasks only by their start times, so those must differ.
		task.StartedTimestamp = max(task.StartedTimestamp, q.moves[0].StartedTimestamp+1)
	}
	q.moves = append([]moveTask{task}, q.moves[:min(len(q.moves), maxMoveTasks-1)]...)
	return map[string]string{"TaskHandle": newID()}, nil
}

func (s *Server) listMessageMoveTasks(_ call, in moveRequest) (any, *apiError) {
	if in.MaxResults < 0 || in.MaxResults > maxMoveTasks {
		return nil, invalidf("MaxResults is 1 to %d.", maxMoveTasks)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.byARN(in.SourceArn)
	if q == nil {
		return nil, apiErrorf("ResourceNotFoundException", "There is no queue with that ARN.")
	}
	return map[string]any{"Results": q.moves[:min(len(q.moves), cmp.Or(in.MaxResults, 1))]}, nil
}

// listDeadLetterSourceQueues returns all source queues in one page.
func (s *Server) listDeadLetterSourceQueues(c call, in queueRequest) (any, *apiError) {
	return s.withQueue(in.QueueURL, func(q *queue) (any, *apiError) {
		urls := []string{}
		for _, name := range s.sources(q) {
			urls = append(urls, c.queueURL(name))
		}
		return map[string]any{"queueUrls": urls}, nil
	})
}

// sources returns the sorted names of the queues whose dead letters go to q.
func (s *Server) sources(q *queue) (names []string) {
	for name, other := range s.queues {
		if other.redrive.target == q.arn() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
