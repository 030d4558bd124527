package localsqs

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// maxRequestBytes fits the largest message even if JSON writes each of its
// bytes as a six-byte escape.
const maxRequestBytes = 7 * maxMessageBytes

// A Server is an SQS endpoint. It runs no goroutine of its own, so there is
// nothing to close; a long poll ends when its request's context does.
type Server struct {
	// One lock covers all queues, since dead letters move between them.
	// Decoding, checksums and encoding happen outside it.
	mu     sync.Mutex
	queues map[string]*queue
}

// New returns a server with no queues.
func New() *Server { return &Server{queues: map[string]*queue{}} }

// A call is the context of one request.
type call struct {
	ctx context.Context
	// origin is the scheme and host under which the client knows the server.
	origin string
}

func (c call) queueURL(name string) string { return c.origin + "/" + account + "/" + name }

// emptyReply is the reply of an action that returns nothing.
type emptyReply struct{}

// ServeHTTP answers one SQS request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	action, ok := strings.CutPrefix(r.Header.Get("X-Amz-Target"), "AmazonSQS.")
	if !ok || r.Method != http.MethodPost {
		replyError(w, apiErrorf("InvalidAction", "This is Sluice's local SQS. It speaks the JSON protocol only: use a current AWS SDK or CLI."))
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		replyError(w, invalidf("A request must be shorter than %d bytes.", maxRequestBytes))
		return
	}
	if err != nil {
		replyError(w, apiErrorf("SerializationException", "The request could not be read: %v.", err))
		return
	}
	c := call{ctx: r.Context(), origin: "http://" + r.Host}
	if r.TLS != nil {
		c.origin = "https://" + r.Host
	}
	out, f := s.dispatch(c, action, body)
	if f != nil {
		replyError(w, f)
		return
	}
	reply(w, http.StatusOK, out)
}

func (s *Server) dispatch(c call, action string, body []byte) (any, *apiError) {
	switch action {
	case "SendMessage":
		return invoke(c, body, s.sendMessage)
	case "SendMessageBatch":
		return invoke(c, body, s.sendMessageBatch)
	case "ReceiveMessage":
		return invoke(c, body, s.receiveMessage)
	case "DeleteMessage":
		return invoke(c, body, s.onHandle(deleteByHandle))
	case "DeleteMessageBatch":
		return invoke(c, body, s.onHandles(deleteByHandle))
	case "ChangeMessageVisibility":
		return invoke(c, body, s.onHandle(changeVisibility))
	case "ChangeMessageVisibilityBatch":
		return invoke(c, body, s.onHandles(changeVisibility))
	case "CreateQueue":
		return invoke(c, body, s.createQueue)
	case "DeleteQueue":
		return invoke(c, body, s.deleteQueue)
	case "PurgeQueue":
		return invoke(c, body, s.purgeQueue)
	case "GetQueueUrl":
		return invoke(c, body, s.getQueueURL)
	case "ListQueues":
		return invoke(c, body, s.listQueues)
	case "GetQueueAttributes":
		return invoke(c, body, s.getQueueAttributes)
	case "SetQueueAttributes":
		return invoke(c, body, s.setQueueAttributes)
	case "StartMessageMoveTask":
		return invoke(c, body, s.startMessageMoveTask)
	case "ListMessageMoveTasks":
		return invoke(c, body, s.listMessageMoveTasks)
	case "ListDeadLetterSourceQueues":
		return invoke(c, body, s.listDeadLetterSourceQueues)
	}
	return nil, apiErrorf("UnsupportedOperation", "The local SQS does not support %s.", action)
}

func invoke[In any](c call, body []byte, action func(call, In) (any, *apiError)) (any, *apiError) {
	var in In
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, apiErrorf("SerializationException", "The request is not the JSON that this action takes: %v.", err)
	}
	return action(c, in)
}

// withQueue runs do on the queue at url, under the lock. Only the URL's last
// segment counts, so a queue answers under any host name.
func (s *Server) withQueue(url string, do func(*queue) (any, *apiError)) (any, *apiError) {
	if url == "" {
		return nil, missing("QueueUrl")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[url[strings.LastIndexByte(url, '/')+1:]]
	if q == nil {
		return nil, noSuchQueue()
	}
	q.advance()
	return do(q)
}

func replyError(w http.ResponseWriter, f *apiError) {
	w.Header().Set("X-Amzn-Query-Error", f.legacyCode()+";Sender")
	reply(w, http.StatusBadRequest, map[string]string{"__type": "com.amazonaws.sqs#" + f.code, "message": f.text})
}

func reply(w http.ResponseWriter, status int, value any) {
	body, _ := json.Marshal(value) // replies contain only strings, numbers and bytes
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has disconnected
}
