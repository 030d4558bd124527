package file

import (
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/file/internal/s3fs"
	"github.com/sluice-engine/sluice/devices/file/internal/sftpfs"
	"github.com/sluice-engine/sluice/internal/testkit/s3test"
	"github.com/sluice-engine/sluice/internal/testkit/sftptest"
)

// A partner is an SFTP server or a bucket. Its paths are relative to its top folder.
type partner interface {
	URL(path string) string
	Settings() string
	put(path, body string)
	remove(path string)
	// contents returns the body of each file below a folder, by its path within that.
	contents(folder string) map[string]string
	// intercept calls choose before each request, or stops doing so with nil. transfer is true for a
	// request that reads a file's bytes, and commit for one that makes a written file visible.
	intercept(choose func(request) fault)
}

type request struct{ transfer, commit, listing bool }

type fault int

const (
	noFault fault = iota
	cutRequest
	cutAnswer
	hang
	deny
	fail
)

func onEachPartner(t *testing.T, test func(t *testing.T, p partner)) {
	t.Run("sftp", func(t *testing.T) { test(t, newSFTP(t, sftptest.Options{})) })
	t.Run("s3", func(t *testing.T) { test(t, bucket{s3test.Start(t)}) })
}

type sftpServer struct {
	*sftptest.Proxy
	t *testing.T
}

func newSFTP(t *testing.T, o sftptest.Options) sftpServer {
	return sftpServer{sftptest.Start(t).Proxy(t, o), t}
}

func (s sftpServer) put(name, body string) {
	name = filepath.Join(s.Dir, name)
	must(s.t, os.MkdirAll(filepath.Dir(name), folderMode))
	must(s.t, os.WriteFile(name, []byte(body), fileMode))
}

func (s sftpServer) remove(name string) { must(s.t, os.Remove(filepath.Join(s.Dir, name))) }

func (s sftpServer) contents(folder string) map[string]string {
	bodies := map[string]string{}
	for _, name := range files(s.t, filepath.Join(s.Dir, folder)) {
		bodies[name] = read(s.t, filepath.Join(s.Dir, folder, name))
	}
	return bodies
}

func (s sftpServer) intercept(choose func(request) fault) {
	if choose == nil {
		s.Intercept(nil)
		return
	}
	faults := map[fault]sftptest.Fault{cutRequest: sftptest.CutRequest, cutAnswer: sftptest.CutAnswer, hang: sftptest.Hang, deny: sftptest.Deny, fail: sftptest.Fail}
	s.Intercept(func(r sftptest.Request) sftptest.Fault {
		return faults[choose(request{transfer: r.Op == "read", commit: r.Op == "rename", listing: r.Op == "readdir"})]
	})
}

type bucket struct{ *s3test.Bucket }

func (b bucket) put(name, body string)                    { b.Put(name, body) }
func (b bucket) remove(name string)                       { b.Delete(name) }
func (b bucket) contents(folder string) map[string]string { return b.Objects(folder + "/") }

func (b bucket) intercept(choose func(request) fault) {
	if choose == nil {
		b.Intercept(nil)
		return
	}
	faults := map[fault]s3test.Fault{
		cutRequest: {CutRequest: true}, cutAnswer: {CutAnswer: true}, hang: {Hang: true},
		deny: {Status: http.StatusForbidden, Code: "AccessDenied"}, fail: {Status: http.StatusInternalServerError, Code: "InternalError"},
	}
	b.Intercept(func(r *http.Request) s3test.Fault {
		listing := r.URL.Query().Has("list-type")
		return faults[choose(request{transfer: r.Method == http.MethodGet && !listing, commit: r.Method == http.MethodPut, listing: listing})]
	})
}

// countRequests returns a counter of the requests from now on.
func countRequests(p partner) *atomic.Int64 {
	count := new(atomic.Int64)
	p.intercept(func(request) fault {
		count.Add(1)
		return noFault
	})
	return count
}

// setSilenceTimeout sets how long a remote system waits for an answer.
func setSilenceTimeout(system any, timeout time.Duration) {
	switch system := system.(type) {
	case *sftpfs.System:
		system.SilenceTimeout = timeout
	case *s3fs.System:
		system.SilenceTimeout = timeout
	}
}

// A remoteInbox is a new remote folder whose rounds a test runs one at a time. It drops repeated source ids, as intake does.
type remoteInbox struct {
	t       *testing.T
	partner partner
	folder  string
	config  ReadConfig
	env     devices.Env
	reader  *reader
	// stored has each stored body. An errored message is given as "!" and its file's name.
	stored   []string
	messages []*devices.Message
	ids      map[string]bool
}

func newRemoteInbox(t *testing.T, p partner, settings string) *remoteInbox {
	b := &remoteInbox{t: t, partner: p, folder: "in " + rand.Text()[:6], env: devicetest.Env(t), ids: map[string]bool{}}
	b.put(".keep", "")
	b.env.MaxBody = devices.KB
	b.config = *devicetest.Config(t, ReadKind(), fmt.Sprintf("folder: '%s'\n%s%s", p.URL(b.folder), p.Settings(), settings)).(*ReadConfig)
	b.restart()
	t.Cleanup(func() { must(t, b.reader.Close()) })
	return b
}

// restart replaces the device with one that does not wait for files to settle.
func (b *remoteInbox) restart() {
	if b.reader != nil {
		must(b.t, b.reader.Close())
	}
	b.reader = newReader(b.config, b.env, nil)
	b.reader.settle = 0
	b.reader.wholeBlocksSettle = 0
}

func (b *remoteInbox) put(name, body string) { b.partner.put(b.folder+"/"+name, body) }

func (b *remoteInbox) round() error { return b.reader.round(b.t.Context(), b.t.Context(), b.store) }

func (b *remoteInbox) store(messages []*devices.Message) []devices.Verdict {
	for _, m := range messages {
		text := string(m.Body())
		if m.File != nil {
			body, err := io.ReadAll(m.File)
			must(b.t, err)
			text = string(body)
		}
		if m.Fault != "" {
			text = "!" + m.Meta["file_name"].Data
		}
		if !b.ids[m.SourceID] {
			b.stored = append(b.stored, text)
			b.messages = append(b.messages, m)
		}
		b.ids[m.SourceID] = true
	}
	return make([]devices.Verdict, len(messages))
}

func (b *remoteInbox) wantStored(want ...string) {
	b.t.Helper()
	if !slices.Equal(b.stored, want) {
		b.t.Errorf("stored %.60q, want %.60q", b.stored, want)
	}
}

// wantFiles checks every file but the records. Each is given as "path=body", in which * matches any text.
func (b *remoteInbox) wantFiles(want ...string) {
	b.t.Helper()
	bodies := b.partner.contents(b.folder)
	var got []string
	for _, name := range slices.Sorted(maps.Keys(bodies)) {
		if name != ".keep" && !strings.Contains(name, recordsFolder) {
			got = append(got, name+"="+bodies[name])
		}
	}
	if !slices.EqualFunc(want, got, func(pattern, s string) bool { fits, _ := path.Match(pattern, s); return fits }) {
		b.t.Errorf("the folder holds %.100q, want %q", got, want)
	}
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, want one with %q", err, text)
		}
	}
}

// numberedLines returns a text of at least the given size, in which no two lines are the same.
func numberedLines(size int) string {
	var text []byte
	for i := 0; len(text) < size; i++ {
		text = fmt.Appendf(text, "%d,row\n", i)
	}
	return string(text)
}
