- hosts: web
  gather_facts: false
  tasks:
    - name: Find rotated logs that are over a week old
      ansible.builtin.find: { paths: "{{ archive }}", patterns: "*.gz", age: 7d }
      register: old
    - name: Delete them
      ansible.builtin.file: { path: "{{ item.path }}", state: absent }
      loop: "{{ old.files }}"
