// A GOPATH build would otherwise get the runtime defaults of Go 1.20.
//go:debug default=go1.26

// The reference operator's two admission webhooks on net/http, written for low cost: the review
// is decoded once, straight into its types, and the patch is written by hand. It has no metrics,
// no limit on memory and no recovery of its own.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"path"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const nameLabel = "app.kubernetes.io/name"

type WebApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Image    string            `json:"image"`
		Replicas int32             `json:"replicas"`
		Port     int32             `json:"port"`
		Config   map[string]string `json:"config"`
	} `json:"spec"`
}

// request hides the two fields that would otherwise be kept as text, and decoded a second time.
type request struct {
	admissionv1.AdmissionRequest
	Object    WebApp  `json:"object"`
	OldObject *WebApp `json:"oldObject"`
}

func mutate(r *request, response *admissionv1.AdmissionResponse) (err error) {
	app := &r.Object
	if _, found := app.Labels[nameLabel]; found {
		return nil
	}
	name := strings.TrimRight(app.Name[:min(len(app.Name), 63)], "-.")
	change := map[string]any{"op": "add", "path": "/metadata/labels/app.kubernetes.io~1name", "value": name}
	if app.Labels == nil {
		change["path"], change["value"] = "/metadata/labels", map[string]string{nameLabel: name}
	}
	patchType := admissionv1.PatchTypeJSONPatch
	response.PatchType = &patchType
	response.Patch, err = json.Marshal([]any{change})
	return err
}

func validate(r *request, response *admissionv1.AdmissionResponse) error {
	image := r.Object.Spec.Image
	_, tag, _ := strings.Cut(path.Base(image), ":")
	if (tag == "" || tag == "latest") && (r.OldObject == nil || r.OldObject.Spec.Image != image) {
		response.Allowed = false
		response.Result = &metav1.Status{Code: 422, Message: "spec.image needs a digest, or a tag other than latest"}
	}
	return nil
}

func serve(hook func(*request, *admissionv1.AdmissionResponse) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			metav1.TypeMeta `json:",inline"`
			Request         request `json:"request"`
		}
		err := json.NewDecoder(r.Body).Decode(&review)
		response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if err == nil {
			err = hook(&review.Request, response)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}); err != nil {
			log.Print(err)
		}
	}
}

func main() {
	address := flag.String("webhook-bind-address", "", "where to listen")
	certificates := flag.String("webhook-cert-path", "", "the directory of tls.crt and tls.key")
	flag.Parse()
	http.Handle("POST /mutate-demo-example-com-v1-webapp", serve(mutate))
	http.Handle("POST /validate-demo-example-com-v1-webapp", serve(validate))
	log.Fatal(http.ListenAndServeTLS(*address, path.Join(*certificates, "tls.crt"), path.Join(*certificates, "tls.key"), nil))
}
