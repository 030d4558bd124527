package file

import (
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/file/internal/sftpfs"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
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

func encryptKey(t *testing.T, text, passphrase string) string {
	key, err := ssh.ParseRawPrivateKey([]byte(text))
	must(t, err)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	must(t, err)
	return string(pem.EncodeToMemory(block))
}

func (s sftpServer) openWriter(settings string, args ...any) *remoteWriter {
	return devicetest.Open(s.t, WriteKind(), "path: "+s.URL("f")+"\n"+fmt.Sprintf(settings, args...)).(*remoteWriter)
}

func TestEachWayToSignIn(t *testing.T) {
	s := directSFTP(t)
	for _, hostKey := range s.HostKeys {
		deliver(t, s.openWriter("private_key: %q\nhost_key: %s", s.PrivateKey, hostKey), "1")
		deliver(t, s.openWriter("private_key: %q\nknown_hosts: %s", s.PrivateKey, s.knownHosts(hostKey)), "2")
	}
	scanned := "# comment\n[host]:22 " + s.HostKeys[0] + "\n"
	deliver(t, s.openWriter("private_key: %q\npassphrase: open\nhost_key: %q", encryptKey(t, s.PrivateKey, "open"), scanned), "3")
	for _, interactive := range []bool{false, true} {
		p := sftpServer{s.Server.Proxy(t, sftptest.Options{Password: "right", Interactive: interactive}), t}
		deliver(t, p.openWriter("password: right\nhost_key: %s", s.HostKeys[0]), "4")
	}
}

func TestARefusedKeyOrLoginIsAnOutageThatIsNotRepeatedAtOnce(t *testing.T) {
	s := newSFTP(t, sftptest.Options{Password: "right"})
	otherKey := sftptest.Start(t).HostKeys[0]
	realKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(s.HostKeys[0]))
	must(t, err)
	for settings, want := range map[string]string{
		"password: right\nhost_key: " + otherKey:                  ssh.FingerprintSHA256(realKey) + ", which host_key does not allow",
		"password: right\nknown_hosts: " + s.knownHosts(otherKey): ssh.FingerprintSHA256(realKey) + ", which known_hosts does not allow",
		"password: right\nknown_hosts: " + os.DevNull:             "which known_hosts does not allow",
		"password: wrong-secret\nhost_key: " + s.HostKeys[0]:      "refused the login of " + s.User,
	} {
		w := s.openWriter("%s", settings)
		before := s.Connections()
		wantError(t, w.Probe(t.Context()), want, "waits 1m")
		for range 5 {
			got := w.Process(t.Context(), devices.NewMessage(nil))
			if devicetest.Sort(got) != "outage" || !strings.Contains(got.Reason, want) || strings.Contains(got.Reason, "wrong-secret") {
				t.Errorf("got %+v", got)
			}
		}
		if n := s.Connections() - before; n != 1 {
			t.Errorf("it connected %d times", n)
		}
	}

	file := s.knownHosts(otherKey)
	w := s.openWriter("password: right\nknown_hosts: %s", file)
	w.system.(*sftpfs.System).LoginBackoff = backoff.Policy{Initial: time.Millisecond, Max: time.Millisecond}
	wantError(t, w.Probe(t.Context()), "known_hosts")
	must(t, os.Rename(s.knownHosts(s.HostKeys[0]), file))
	enginetest.Eventually(t, func() error { return w.Probe(t.Context()) })
}

func TestAFileIsReplacedWithAndWithoutExtensions(t *testing.T) {
	for _, plain := range []bool{false, true} {
		s := newSFTP(t, sftptest.Options{NoExtensions: plain})
		s.put("f", "old")
		s.put(".sluice-crashed.tmp", "x")
		s.put(".sluice-live.tmp", "x")
		must(t, os.Chmod(filepath.Join(s.Dir, "f"), 0o640))
		must(t, os.Chtimes(filepath.Join(s.Dir, ".sluice-crashed.tmp"), time.Time{}, time.Unix(1, 0)))
		// The protocol's rename refuses to replace a file, although pkg/sftp's server does it.
		renames := 0
		s.intercept(func(r request) fault {
			if r.commit {
				renames++
			}
			if r.commit && plain && renames == 1 {
				return fail
			}
			return noFault
		})
		deliver(t, s.openWriter("%s", s.Settings()), "new")
		info, err := os.Stat(filepath.Join(s.Dir, "f"))
		must(t, err)
		if got := fmt.Sprint(s.contents("")); got != "map[.sluice-live.tmp:x f:new]" || info.Mode().Perm() != 0o640 {
			t.Errorf("without extensions: %t: got %s with the mode %o", plain, got, info.Mode().Perm())
		}
	}
}

func TestAFolderOnAnSFTPServerIsNotReplaced(t *testing.T) {
	s := directSFTP(t)
	s.put("f/kept", "1")
	got := s.openWriter("%s", s.Settings()).Process(t.Context(), devices.NewMessage(nil))
	if devicetest.Sort(got) != "refusal" || !strings.Contains(got.Reason, "not a regular file") {
		t.Errorf("got %+v", got)
	}
}

func TestAFileThatThePartnerTookAfterALostAnswerIsNotWrittenAgain(t *testing.T) {
	s := newSFTP(t, sftptest.Options{})
	w := s.openWriter("%s", s.Settings())
	wantResult(t, s, w, cutAnswer, "unanswered")
	s.remove("f")
	wantResult(t, s, w, noFault, "pass")
	if left := s.contents(""); len(left) > 0 {
		t.Errorf("the server has %v", left)
	}
}
