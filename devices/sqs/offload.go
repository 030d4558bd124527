package sqs

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// minSizeLimit is the lowest MaximumMessageSize that a queue can have.
	minSizeLimit = 1024
	// maxSpareObjects bounds the unused objects whose keys a device remembers.
	maxSpareObjects = 10_000
)

// offload turns the item's message into a pointer to S3. The object is uploaded
// later, just before the pointer is sent.
//
// Amazon's Java client deletes an object together with its message, so two
// messages must never point to the same object. Each try that may reach SQS
// therefore has its own object. A FIFO queue still drops a repeat, by its dedup
// id.
func (s *sender) offload(it *item) {
	body := it.content
	hash := sha256.New()
	hash.Write([]byte(it.message.IdempotencyKey))
	hash.Write(body)
	it.fingerprint = string(hash.Sum(nil))
	name := it.fingerprint // a rehearsal gives the same result each time
	if s.outside == nil {
		name = s.spares.takeOrNew(it.fingerprint)
	}
	it.objectName = name
	it.object = &pointer{Bucket: s.config.S3Bucket, Key: fmt.Sprintf("%s%x", s.config.S3Prefix, name)}
	it.body = it.object.encode()
	it.attributes[sizeAttribute] = toAttribute(devices.Number(strconv.Itoa(len(body))))
}

// offloadComposed is [sender.offload] for an item that already has its trace
// attributes. They are added again afterwards, because the pointer may need
// their attribute slot.
func (s *sender) offloadComposed(it *item) {
	it.dropTrace()
	s.offload(it)
	s.config.addTrace(it)
}

// mayFitAsPointer reports whether an item that SQS refused may be above the
// queue's own size limit, and can be sent through S3 instead. Trying is better
// than reading the limit: it needs no permission, and also covers a proxy's
// limit.
func (s *sender) mayFitAsPointer(it *item, err error) bool {
	f, ok := errors.AsType[*fault](err)
	return ok && f.class == badMessage && f.code != "InvalidMessageContents" &&
		s.config.S3Bucket != "" && it.object == nil && it.size() > minSizeLimit
}

// spareObjects remembers the S3 objects that no message in SQS points to, by
// the fingerprint of their delivery and body. The next try reuses the object,
// so an outage does not fill the bucket.
type spareObjects struct {
	mu    sync.Mutex
	names map[string]string
}

func (s *spareObjects) takeOrNew(fingerprint string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name, ok := s.names[fingerprint]; ok {
		delete(s.names, fingerprint)
		return name
	}
	name := make([]byte, sha256.Size)
	rand.Read(name)
	return string(name)
}

func (s *spareObjects) put(fingerprint, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil || len(s.names) == maxSpareObjects {
		s.names = map[string]string{}
	}
	s.names[fingerprint] = name
}

// A sizeLimit is the smallest size that a queue recently refused and then
// accepted as a pointer.
type sizeLimit struct {
	mu    sync.Mutex
	size  int
	until time.Time
}

func (l *sizeLimit) record(size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); size < l.size || now.After(l.until) {
		l.size = size
		l.until = now.Add(settingsTTL)
	}
}

func (l *sizeLimit) isReachedBy(size int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return size >= l.size && time.Now().Before(l.until)
}
