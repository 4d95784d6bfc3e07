# All that cofferdam needs in one namespace. Bind it to the user with
#   kubectl create rolebinding cofferdam --role cofferdam --user NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cofferdam
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, watch]
  # Over WebSocket, a server before 1.35 asks for `get`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # Only to say why a pod stays pending.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Only where the namespace does not allow NET_ADMIN.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, delete, get, list, patch]
