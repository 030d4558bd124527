package localsqs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	account       = "000000000000"
	arnPrefix     = "arn:aws:sqs:us-east-1:" + account + ":"
	maxListLength = 1000
)

// CreateQueue makes a queue with the given SQS attributes, such as
// "VisibilityTimeout". A name that ends in ".fifo" makes a FIFO queue. It is no
// error if the queue exists with those attributes.
func (s *Server) CreateQueue(name string, attributes map[string]string) error {
	if f := s.create(name, attributes); f != nil {
		return fmt.Errorf("cannot make the queue %q: %s", name, f.text)
	}
	return nil
}

func (s *Server) create(name string, attributes map[string]string) *apiError {
	stem, fifo := strings.CutSuffix(name, ".fifo")
	if !isName(stem, 80, "-_") || len(name) > 80 {
		return invalidf("A queue's name is 1 to 80 letters, digits, hyphens and underscores, and may end in .fifo.")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	set, f := s.change(defaultSettings(fifo), attributes)
	if f != nil {
		return f
	}
	q := s.queues[name]
	if q == nil {
		s.queues[name] = newQueue(name, set)
		return nil
	}
	for attribute, value := range attributes {
		if q.values[attribute] != value {
			return apiErrorf("QueueNameExists", "The queue exists, with another %s.", attribute)
		}
	}
	return nil
}

// change is [settings.with], and also checks a new dead-letter queue.
func (s *Server) change(old settings, changes map[string]string) (settings, *apiError) {
	set, f := old.with(changes)
	if f != nil || changes[redrivePolicy] == "" {
		return set, f
	}
	target := s.byARN(set.redrive.target)
	if target == nil || target.fifo() != set.fifo() {
		return set, invalidf("The dead-letter queue must exist, and be of the same type as its source.")
	}
	return set, nil
}

func (s *Server) byARN(arn string) *queue {
	if name, ok := strings.CutPrefix(arn, arnPrefix); ok {
		return s.queues[name]
	}
	return nil
}

func (q *queue) arn() string { return arnPrefix + q.name }

// queueRequest has the parameters of all actions on a queue as a whole.
type queueRequest struct {
	QueueName      string
	QueueURL       string
	Attributes     map[string]string
	AttributeNames []string
}

func (s *Server) createQueue(c call, in queueRequest) (any, *apiError) {
	if strings.HasSuffix(in.QueueName, ".fifo") != (in.Attributes[fifoQueue] == "true") {
		return nil, invalidf("A queue's name ends in .fifo if, and only if, its FifoQueue attribute is true.")
	}
	f := s.create(in.QueueName, in.Attributes)
	return map[string]string{"QueueUrl": c.queueURL(in.QueueName)}, f
}

func (s *Server) getQueueURL(c call, in queueRequest) (any, *apiError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues[in.QueueName] == nil {
		return nil, noSuchQueue()
	}
	return map[string]string{"QueueUrl": c.queueURL(in.QueueName)}, nil
}

func (s *Server) deleteQueue(_ call, in queueRequest) (any, *apiError) {
	return s.withQueue(in.QueueURL, func(q *queue) (any, *apiError) {
		delete(s.queues, q.name)
		q.wake()
		return emptyReply{}, nil
	})
}

func (s *Server) purgeQueue(_ call, in queueRequest) (any, *apiError) {
	return s.withQueue(in.QueueURL, func(q *queue) (any, *apiError) {
		for _, m := range q.bySeq {
			q.remove(m)
		}
		return emptyReply{}, nil
	})
}

func (s *Server) setQueueAttributes(_ call, in queueRequest) (any, *apiError) {
	return s.withQueue(in.QueueURL, func(q *queue) (any, *apiError) {
		set, f := s.change(q.settings, in.Attributes)
		if f != nil {
			return nil, f
		}
		q.settings = set
		q.modifiedAt = q.now
		return emptyReply{}, nil
	})
}

func (s *Server) getQueueAttributes(_ call, in queueRequest) (any, *apiError) {
	return s.withQueue(in.QueueURL, func(q *queue) (any, *apiError) {
		all := map[string]string{
			"QueueArn":                              q.arn(),
			"CreatedTimestamp":                      strconv.FormatInt(q.createdAt.Unix(), 10),
			"LastModifiedTimestamp":                 strconv.FormatInt(q.modifiedAt.Unix(), 10),
			"ApproximateNumberOfMessages":           strconv.Itoa(q.counts[visible]),
			"ApproximateNumberOfMessagesDelayed":    strconv.Itoa(q.counts[delayed]),
			"ApproximateNumberOfMessagesNotVisible": strconv.Itoa(q.counts[inFlight]),
		}
		maps.Copy(all, q.values)
		for _, name := range in.AttributeNames {
			if known, _ := q.checkAttribute(name, ""); !known && all[name] == "" && name != "All" {
				return nil, apiErrorf("InvalidAttributeName", "This type of queue has no attribute %s.", name)
			}
		}
		return map[string]any{"Attributes": keepNamed(all, in.AttributeNames)}, nil
	})
}

// keepNamed drops from values the empty ones and those that were not asked for.
func keepNamed(values map[string]string, names []string) map[string]string {
	all := slices.Contains(names, "All")
	maps.DeleteFunc(values, func(name, value string) bool {
		requested := all || slices.Contains(names, name)
		return value == "" || !requested
	})
	return values
}

type listRequest struct {
	QueueNamePrefix string
	MaxResults      int
	NextToken       string
}

// listQueues gives a token for the next page only if MaxResults is set.
func (s *Server) listQueues(c call, in listRequest) (any, *apiError) {
	if in.MaxResults < 0 || in.MaxResults > maxListLength {
		return nil, invalidf("MaxResults is 1 to %d.", maxListLength)
	}
	s.mu.Lock()
	names := slices.Collect(maps.Keys(s.queues))
	s.mu.Unlock()
	names = slices.DeleteFunc(names, func(name string) bool {
		return name <= in.NextToken || !strings.HasPrefix(name, in.QueueNamePrefix)
	})
	slices.Sort(names)
	var out struct {
		URLs      []string `json:"QueueUrls,omitempty"`
		NextToken string   `json:",omitempty"`
	}
	page := names[:min(len(names), cmp.Or(in.MaxResults, maxListLength))]
	for _, name := range page {
		out.URLs = append(out.URLs, c.queueURL(name))
	}
	if in.MaxResults > 0 && len(page) < len(names) {
		out.NextToken = page[len(page)-1]
	}
	return out, nil
}
