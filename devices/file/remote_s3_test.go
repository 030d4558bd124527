package file

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/internal/testkit/s3test"
)

func newBucketInbox(t *testing.T, settings string) (bucket, *remoteInbox) {
	p := bucket{s3test.Start(t)}
	return p, newRemoteInbox(t, p, settings)
}

func TestEveryPageIsListedAndFolderMarkersAreIgnored(t *testing.T) {
	p, b := newBucketInbox(t, "order: name")
	for _, name := range []string{"", "b/", "/odd", "a", "c", "d", "e"} {
		b.put(name, strings.Trim(name, "/"))
	}
	p.Put(b.folder+"-other/f", "f")
	p.Intercept(func(r *http.Request) s3test.Fault {
		if r.URL.Query().Has("list-type") {
			r.URL.RawQuery += "&max-keys=2"
		}
		return s3test.Fault{}
	})
	must(t, b.round())
	b.wantStored("a", "c", "d", "e")
}

func TestManyObjectsCostOneListing(t *testing.T) {
	const count = 25_000
	p := bucket{s3test.StartStandIn(t)} // moto needs minutes to store them
	b := newRemoteInbox(t, p, "")
	for i := range count {
		b.put(fmt.Sprint("done/", i), "")
	}
	wantRequests := func(most int64) {
		t.Helper()
		requests := countRequests(p)
		must(t, b.round())
		if requests.Load() > most {
			t.Errorf("a poll made %d requests", requests.Load())
		}
	}
	wantRequests(3)
	for i := range count {
		b.put(fmt.Sprint(i), "")
	}
	b.reader.settle = time.Hour
	wantRequests(count/1000 + 3)
	if len(b.reader.seen) != count {
		t.Errorf("it saw %d objects", len(b.reader.seen))
	}
}

func TestAnObjectThatIsReplacedAtAnyStepIsNeitherLostNorRepeated(t *testing.T) {
	p := bucket{s3test.StartStandIn(t)} // moto ignores the condition of a copy
	for step := 1; ; step++ {
		b := newRemoteInbox(t, p, "")
		b.put("a", "old")
		requests := 0
		p.intercept(func(request) fault {
			requests++
			if requests == step {
				b.put("a", "newer")
			}
			return noFault
		})
		_ = b.round() // a copy that is refused shows in the device's health until the next round
		p.intercept(nil)
		if requests < step {
			return
		}
		must(t, b.round())
		if slices.Equal(b.stored, []string{"newer"}) {
			b.wantFiles("done/a=newer")
			continue
		}
		b.wantStored("old", "newer")
		b.wantFiles("done/*/a=newer", "done/a=old")
	}
}

func TestTwoNodesThatClaimOneObjectStoreItOnce(t *testing.T) {
	p, b := newBucketInbox(t, "")
	b.put("a", "1")
	root, err := b.reader.system.Open(t.Context(), b.folder)
	must(t, err)
	for range 2 {
		c, err := newClaim(root, b.reader.claims)
		must(t, err)
		p.Intercept(func(r *http.Request) s3test.Fault { return s3test.Fault{CutRequest: r.Method == http.MethodDelete} })
		wantError(t, root.Move("a", c.pathOf("a")), "request to S3 failed")
		root, err = b.reader.system.Open(t.Context(), b.folder)
		must(t, err)
	}
	p.Intercept(nil)
	must(t, b.round())
	b.wantStored("1")
	b.wantFiles("done/a=1")
}

func TestAnObjectKeepsItsMetadataAndIsNewWhenMovedBack(t *testing.T) {
	p, b := newBucketInbox(t, "")
	key := b.folder + "/a"
	_, err := p.Client.PutObject(t.Context(), &s3.PutObjectInput{
		Bucket: &p.Name, Key: &key, Body: strings.NewReader("1"), ContentType: aws.String("text/csv"), Metadata: map[string]string{"sender": "shop"},
	})
	must(t, err)
	uploaded, err := p.Client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &p.Name, Key: &key})
	must(t, err)
	time.Sleep(timingOf(ReadConfig{Folder: p.URL(""), Marker: ".ok"}).settle)
	must(t, b.round())
	done, err := p.Client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &p.Name, Key: aws.String(b.folder + "/done/a")})
	must(t, err)
	modified := b.messages[0].Meta["file_modified"].Data
	if *done.ContentType != "text/csv" || done.Metadata["sender"] != "shop" || modified != uploaded.LastModified.Format(time.RFC3339) {
		t.Errorf("got the type %s, the metadata %v and the time %s", *done.ContentType, done.Metadata, modified)
	}

	source := strings.ReplaceAll(p.Name+"/"+b.folder+"/done/a", " ", "%20")
	_, err = p.Client.CopyObject(t.Context(), &s3.CopyObjectInput{Bucket: &p.Name, Key: &key, CopySource: &source})
	must(t, err)
	must(t, b.round())
	b.wantStored("1", "1")
}

func TestABucketThatForbidsDeletingIsAnOutageAndGetsOneCopy(t *testing.T) {
	p, b := newBucketInbox(t, "")
	b.put("a", "1")
	p.Intercept(func(r *http.Request) s3test.Fault {
		if r.Method == http.MethodDelete {
			return s3test.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
		}
		return s3test.Fault{}
	})
	for range 3 {
		wantError(t, b.round(), "s3:DeleteObject")
	}
	b.wantStored()
	b.wantFiles(".sluice/test/*/a=1", "a=1")
	p.Intercept(nil)
	must(t, b.round())
	b.wantStored("1")
	b.wantFiles("done/a=1")
}

func TestAKeyThatIsTooLongToMoveFailsAlone(t *testing.T) {
	_, b := newBucketInbox(t, "order: name")
	long := strings.Repeat("a", 1000)
	b.put(long, "1")
	b.put("b", "2")
	wantError(t, b.round(), "too long")
	b.wantStored("!"+long, "2")
}

func TestACutS3DownloadContinuesWhereItStopped(t *testing.T) {
	p, b := newBucketInbox(t, "")
	b.reader.env.Streams = true
	text := numberedLines(250_000)
	b.put("a", text)
	p.Intercept(func(r *http.Request) s3test.Fault {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/a") {
			return s3test.Fault{CutBodyAt: 100_000}
		}
		return s3test.Fault{}
	})
	for range 2 {
		wantError(t, b.round(), "download from S3 was interrupted")
		b.wantStored()
	}
	must(t, b.round())
	b.wantStored(text)
}

func TestAnObjectIsNotWrittenAgainAfterALostAnswer(t *testing.T) {
	p := bucket{s3test.Start(t)}
	wantResult(t, p, openRemote(t, p, "f", ""), cutAnswer, "unanswered")
	wantResult(t, p, openRemote(t, p, "f", ""), fail, "pass")
}

func TestTheAnswersOfS3ToAWrite(t *testing.T) {
	p := bucket{s3test.Start(t)}
	w := devicetest.Open(t, WriteKind(), "path: "+p.URL("f")+"\n"+p.Settings())
	for fault, want := range map[s3test.Fault]string{
		{Status: 503, Code: "SlowDown"}:           "outage",
		{Status: 404, Code: "NoSuchBucket"}:       "outage",
		{Status: 400, Code: "ExpiredToken"}:       "outage",
		{Status: 403, Code: "InvalidAccessKeyId"}: "outage",
		{Status: 301, Code: "PermanentRedirect"}:  "outage",
		{Status: 400, Code: "EntityTooLarge"}:     "refusal",
		{Status: 400, Code: "InvalidArgument"}:    "doubtful",
	} {
		p.Intercept(func(*http.Request) s3test.Fault { return fault })
		if got := w.Process(t.Context(), devices.NewMessage([]byte("1"))); devicetest.Sort(got) != want {
			t.Errorf("%s: got %+v, want %s", fault.Code, got, want)
		}
	}
}
