package file

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/sftptest"
)

// directSFTP returns a server that has no proxy in front of it, and so no faults.
func directSFTP(t *testing.T) sftpServer {
	return sftpServer{&sftptest.Proxy{Server: *sftptest.Start(t)}, t}
}

func (s sftpServer) knownHosts(hostKey string) string {
	file := filepath.Join(s.t.TempDir(), "known_hosts")
	must(s.t, os.WriteFile(file, []byte(knownhosts.HashHostname(knownhosts.Normalize(s.Address))+" "+hostKey+"\n"), 0o600))
	return file
}

// beginUpload uploads the first part of a file, and then stalls until finish is called.
func (s sftpServer) beginUpload(name, first, rest string) (finish func()) {
	name = filepath.Join(s.Dir, name)
	client, err := sftp.NewClient(s.Dial(s.t))
	must(s.t, err)
	file, err := client.Create(name)
	must(s.t, err)
	_, err = io.WriteString(file, first)
	must(s.t, err)
	return func() {
		_, err = io.WriteString(file, rest)
		must(s.t, err)
		must(s.t, file.Close())
	}
}

func TestAStalledUploadIsNotTakenWithTheDefaults(t *testing.T) {
	s := directSFTP(t)
	b := newRemoteInbox(t, s, "")
	b.reader.timing = timingOf(b.config)
	finish := s.beginUpload(b.folder+"/a", "ha", "lf")
	for range 4 {
		must(t, b.round())
		b.reader.passTime(8 * time.Second)
	}
	finish()
	b.reader.passTime(time.Minute)
	must(t, b.round())
	b.wantStored()
	b.reader.passTime(time.Minute)
	must(t, b.round())
	b.wantStored("half")
}

func TestAnUploadThatStallsForLongerThanSettleIsErrored(t *testing.T) {
	s := directSFTP(t)
	b := newRemoteInbox(t, s, "")
	finish := s.beginUpload(b.folder+"/a", "ha", "lf")
	must(t, b.round())
	finish()
	b.restart()
	must(t, b.round())
	b.wantStored("ha", "!a")
	b.wantFiles("failed/a=half", "failed/a.reason.txt=*changed after it was taken, from 2 to 4 bytes*")
}

func TestACutSFTPDownloadContinuesWhereItStopped(t *testing.T) {
	const packets, cutAt = 100, 80
	s := newSFTP(t, sftptest.Options{})
	b := newRemoteInbox(t, s, "")
	b.reader.env.Streams = true
	text := numberedLines(packets << 15)
	b.put("a", text)
	var reads atomic.Int64
	s.intercept(func(r request) fault {
		if r.transfer && reads.Add(1) == cutAt {
			return cutAnswer
		}
		return noFault
	})
	wantError(t, b.round(), "connection to the server was lost")
	b.wantStored()
	must(t, b.round())
	b.wantStored(text)
	if again := reads.Load() - cutAt; again >= packets {
		t.Errorf("it read %d packets after the cut", again)
	}
}

func TestShortReadsAreNotTheEndOfAFile(t *testing.T) {
	b := newRemoteInbox(t, newSFTP(t, sftptest.Options{MaxRead: 10_000, NoExtensions: true}), "")
	b.reader.env.Streams = true
	text := numberedLines(200_000)
	b.put("a", text)
	must(t, b.round())
	b.wantStored(text)
}

func TestALinkOnAnSFTPServerIsNotFollowed(t *testing.T) {
	s := directSFTP(t)
	b := newRemoteInbox(t, s, "order: name")
	s.put("private", "secret")
	must(t, os.Symlink(filepath.Join(s.Dir, "private"), filepath.Join(s.Dir, b.folder, "a")))
	b.put("b", "2")
	must(t, b.round())
	b.wantStored("!a", "2")
}

func TestManySFTPFilesCostOneListingAndFewChecks(t *testing.T) {
	const count = 25_000
	s := newSFTP(t, sftptest.Options{})
	b := newRemoteInbox(t, s, "pattern: '*.csv'")
	b.put("done/.keep", "")
	dir := filepath.Join(s.Dir, b.folder)
	// Each file is both waiting in the folder and recorded as stored in done.
	var records []byte
	for i := range count {
		name := fmt.Sprint(i, ".csv")
		must(t, os.Link(filepath.Join(dir, ".keep"), filepath.Join(dir, name)))
		must(t, os.Link(filepath.Join(dir, "done/.keep"), filepath.Join(dir, "done", name)))
		info, err := os.Stat(filepath.Join(dir, "done", name))
		must(t, err)
		records = fmt.Appendf(records, recordFormat, name, 0, info.ModTime().Truncate(time.Second).UnixNano(), "digest", time.Now().Unix(), "done/"+name)
		if (i+1)%maxRemoteClaimFiles == 0 {
			b.put(fmt.Sprint(".sluice/test/.records/", i), string(records))
			records = nil
		}
	}
	b.reader.settle = time.Hour
	for range 2 {
		requests := countRequests(s)
		must(t, b.round())
		// A listing has 100 names in each answer.
		if n := requests.Load(); n > count/100+200 || len(b.reader.seen) != count {
			t.Errorf("a poll made %d requests, and saw %d files", n, len(b.reader.seen))
		}
	}
	b.wantStored()
}

func TestABodyThatNoConnectionCanCarryWholeIsStored(t *testing.T) {
	s := newSFTP(t, sftptest.Options{})
	b := newRemoteInbox(t, s, "")
	b.reader.env.MaxBody = 4 * devices.MB
	text := numberedLines(3 << 20)
	b.put("a", text)
	var reads atomic.Int64
	s.intercept(func(r request) fault {
		if r.transfer && reads.Add(1) > 70 {
			return cutAnswer
		}
		return noFault
	})
	for range 2 {
		wantError(t, b.round(), "connection to the server was lost")
		reads.Store(0)
	}
	must(t, b.round())
	b.wantStored(text)
}

func TestACompleteDownloadIsKeptIfTheConnectionIsCutAfterIt(t *testing.T) {
	s := newSFTP(t, sftptest.Options{})
	b := newRemoteInbox(t, s, "")
	b.reader.env.Streams = true
	text := numberedLines(20 << 15)
	b.put("a", text)
	s.Intercept(func(r sftptest.Request) sftptest.Fault {
		if r.Op == "write" {
			return sftptest.CutRequest
		}
		return sftptest.None
	})
	wantError(t, b.round(), "connection to the server was lost")
	var reads atomic.Int64
	s.intercept(func(r request) fault {
		if r.transfer {
			reads.Add(1)
		}
		return noFault
	})
	must(t, b.round())
	b.wantStored(text)
	if reads.Load() >= 20 {
		t.Errorf("it read %d packets after the cut", reads.Load())
	}
}
